"""The formatters that come with agentrepl. The first name is ours; the rest are its aliases."""

from agentrepl.formatters import editing, execution, reading, searching, shell, tasks, todos, web
from agentrepl.formatters.skills import format_skill
from agentrepl.formatters.view import Fold, Formatter

BUILTIN = (
    Formatter(("read", "Read", "read_file"), reading.format_read, Fold.LINE),
    Formatter(("write", "Write", "write_file"), editing.format_write),
    Formatter(("edit", "Edit", "replace"), editing.format_edit),
    Formatter(("multi_edit", "MultiEdit", "apply_patch"), editing.format_multi_edit),
    Formatter(("bash", "Bash", "run_shell_command", "exec_command", "shell"), shell.format_bash),
    Formatter(("bash_output", "BashOutput", "write_stdin"), shell.format_bash_output),
    Formatter(("bash_kill", "KillShell"), shell.format_bash_kill),
    Formatter(
        ("grep", "Grep", "grep_search", "search_file_content"), searching.format_grep, Fold.LINE
    ),
    Formatter(("glob", "Glob", "find"), searching.format_glob, Fold.LINE),
    Formatter(("list_dir", "LS", "list_directory", "ls"), searching.format_list_dir, Fold.LINE),
    Formatter(
        ("todo_write", "TodoWrite", "update_plan", "write_todos"), todos.format_todos, Fold.FULL
    ),
    Formatter(("skill", "Skill"), format_skill, Fold.LINE),
    Formatter(("web_fetch", "WebFetch"), web.format_fetch, Fold.LINE),
    Formatter(
        ("web_search", "WebSearch", "google_web_search", "web_search_call"),
        web.format_search,
        Fold.LINE,
    ),
    Formatter(("code_execution", "bash_code_execution"), execution.format_code_execution),
    Formatter(("text_editor_code_execution",), execution.format_remote_editor),
    Formatter(("task", "Task", "Agent", "invoke_agent"), tasks.format_task),
    Formatter(("ask_user",), tasks.format_question),
)
