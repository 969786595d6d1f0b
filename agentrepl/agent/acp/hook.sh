# Holds another agent's call until agentrepl has ruled on it. The agent runs this as a hook, and
# hook_server.py is its other end. It starts for every command, and Python would take 10 ms.
set -e
own=$AGENTREPL_HOOK_FOLDER/$$
mkfifo "$own.reply"
cat >"$own.call"
exec 3<>"$own.reply" 4<"$own.reply"
echo $$ >"$AGENTREPL_HOOK_FOLDER/queue"
read -r _ <&4
exec 3>&- # agentrepl is now the pipe's one writer, so if it dies the call is refused
read -r verdict <&4
case $verdict in
allow) ;;
change) cat "$own.text" ;;
*) cat "$own.text" >&2 && exit 2 ;;
esac
