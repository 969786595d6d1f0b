"""A stored conversation resumes alike, whatever the wording of its notes was."""

import datetime

from agentrepl.agent.instructions.library import version
from agentrepl.core.calls import FileChange
from agentrepl.core.events import ConversationStarted, FilesRestored, ModelTold, NoteKind
from agentrepl.store.log import Log
from tests.support.mock_api import Reply
from tests.support.stored import exchange, store


async def notes_on_resuming(start, folder, *events):
    log = Log.resume(store(folder, *events, *exchange("earlier")).id)
    try:
        async with start(Reply("Done."), log=log, reads_instructions=True) as rig:
            await rig.ask()
            notes, rig.events = rig.of(ModelTold), []  # the rig's check expects a new log
    finally:
        log.close()
    return {note.kind: note for note in notes}


UNDONE = FilesRestored("undo", ("call",), (FileChange("a.txt"),))


async def test_what_was_never_told_is_told_with_its_kind(start, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Use tabs.")
    notes = await notes_on_resuming(start, tmp_path, UNDONE)
    assert set(notes) == {"resumed", "files_restored", "instructions"}
    assert notes["resumed"].date in notes["resumed"].text and notes["resumed"].date
    assert notes["instructions"].instructions == {"AGENTS.md": version("Use tabs.")}


async def test_what_was_told_in_other_words_is_not_told_again(start, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Use tabs.")
    notes = await notes_on_resuming(
        start,
        tmp_path,
        UNDONE,
        ModelTold("a", NoteKind.FILES_RESTORED),
        ModelTold("b", NoteKind.RESUMED, date=datetime.date.today().isoformat()),
        ModelTold("c", NoteKind.INSTRUCTIONS, instructions={"AGENTS.md": version("Use tabs.")}),
        ModelTold("d", NoteKind.PLAN_MODE_ON),
    )
    assert set(notes) == {"plan_mode_off"}


async def test_a_new_prefix_keeps_the_versions_in_its_system_prompt(start, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Use tabs.")
    versions = {"AGENTS.md": version("Use tabs.")}
    without_tools = ConversationStarted(str(tmp_path), "Be brief.", (), instructions=versions)
    assert "instructions" not in await notes_on_resuming(start, tmp_path, without_tools)
