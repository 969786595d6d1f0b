"""Lists the tools' names, ours and Claude Code's, without the cost of importing the tools."""

# The first of Claude Code's names is the one that a hook is told.
CLAUDE_NAMES = {
    "read": ("Read",),
    "write": ("Write",),
    "edit": ("Edit",),
    "multi_edit": ("MultiEdit",),
    "bash": ("Bash",),
    "bash_output": ("BashOutput", "TaskOutput"),
    "bash_kill": ("KillShell", "KillBash", "TaskStop"),
    "grep": ("Grep",),
    "glob": ("Glob",),
    "list_dir": ("LS",),
    "todo_write": ("TodoWrite",),
    "web_fetch": ("WebFetch",),
    "task": ("Task", "Agent"),
    "ask_user": ("AskUserQuestion",),
    "skill": ("Skill",),
}
# These run at the API, so a rule can switch them off but no hook sees their calls.
API_TOOLS = {"web_search": ("WebSearch",), "code_execution": ()}
OUR_NAMES = {theirs: ours for ours, names in (CLAUDE_NAMES | API_TOOLS).items() for theirs in names}
# The model has nothing like these here, so a guard against one has nothing to stop.
CLAUDE_ONLY = frozenset(
    {"Artifact", "Cd", "CronCreate", "CronDelete", "CronList", "EnterPlanMode", "EnterWorktree"}
    | {"ExitPlanMode", "ExitWorktree", "LSP", "ListMcpResourcesTool", "Monitor", "PowerShell"}
    | {"PushNotification", "ReadMcpResourceTool", "RemoteTrigger", "ScheduleWakeup", "SendMessage"}
    | {"SlashCommand", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TeamCreate"}
    | {"TeamDelete", "TodoRead", "ToolSearch", "Workflow"}
)
MCP_PREFIX = "mcp__"
