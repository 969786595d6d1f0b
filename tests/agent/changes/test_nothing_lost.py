"""Whatever a command or an undo does to a file, its content can be had again or was asked about."""

import contextlib
import os
import random
import re
import stat

import pytest
from attrs import evolve

from agentrepl.agent.changes import snapshot_tracker
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallAmended, CallFinished, CallPrinted, FilesRestored, Noticed
from agentrepl.core.undo_plans import BlobMissing, CannotUndo
from agentrepl.model.scripted import Use
from agentrepl.store.log import Log
from agentrepl.undo import attribution, backups, scanner
from agentrepl.undo.backups import BackupBudget
from agentrepl.undo.objects import BlobStore
from tests.agent.changes.test_undoing import Driven, bash
from tests.support.agent_rig import User
from tests.support.desk import shell, tree

IGNORED = ".env db.sqlite3 data/ out/ build/ node_modules/ *.log".replace(" ", "\n")
LARGE = "head -c 11000000 /dev/zero"


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    root.mkdir()
    (root / ".gitignore").write_text(IGNORED + "\n")
    shell(
        root,
        """git init -q; mkdir data out build node_modules ../downloads
        for f in keep .env db.sqlite3 data/d out/r build/b node_modules/m ../downloads/d; do
            echo "in $f" > $f; touch -t 202001010000 $f
        done""",
    )
    return root


@pytest.fixture
def is_slow(monkeypatch):
    monkeypatch.setattr(snapshot_tracker, "QUICK_SECONDS", 0)


@pytest.fixture
def small_budgets(monkeypatch):
    monkeypatch.setattr(backups, "NAMED_BUDGET", BackupBudget(20, 3000, 3000))
    monkeypatch.setattr(backups, "STANDING_BUDGET", BackupBudget(10, 1000, 1000))


def files(root):
    return {
        name: found for name, found in tree(root.parent).items() if not name.startswith("store")
    }


def unseen(command):
    """The same command, in a form that the policy cannot read."""
    return bash(f"echo '{command}' | sh")


def facts_of(rig):
    return rig.of(CallFinished | CallAmended)[-1].result.facts


@pytest.mark.parametrize(
    "command",
    [
        "mv out/r r",
        "mv ../downloads/d .",
        "mv keep ../downloads/",
        "mv ../downloads data/",
        "rm db.sqlite3",
        "rm -r data build node_modules ../downloads",
        "cp keep build/b",
        "gzip build/b; make 2>&-; true",
        "sed -i.bak s/in/on/ ../downloads/d; rm ../downloads/d.bak",
        "perl -pi -e s/in/on/ build/b",
        "git clean -fdx",
        "seq 2000000 > keep",
        "mv big ../downloads/big",
        "echo x > big",
    ],
)
async def test_what_a_slow_command_is_seen_to_destroy_comes_back_and_goes_again(
    root, command, is_slow
):
    shell(root, f"{LARGE} > big" if "big" in command else ":")
    before = files(root)
    async with Driven(root) as rig:
        call = await rig.run(bash(command))
        after = files(root)
        assert after != before and facts_of(rig).uncovered == ""
        await rig.undo(call)
        assert files(root) == before
        await rig.redo()
        assert files(root) == after


@pytest.mark.parametrize("command", ["rm -r .env db.sqlite3 data big", "echo x | tee .env big"])
async def test_ignored_and_large_files_come_back_though_a_script_destroyed_them(root, command):
    shell(root, f"{LARGE} > big")
    before = files(root)
    async with Driven(root) as rig:
        await rig.undo(await rig.run(unseen(command)))
    assert files(root) == before


async def test_the_text_of_an_ignored_or_secret_file_is_in_no_log_and_no_patch(root, tmp_path):
    shell(root, "echo KEY=hunter2 | tee .env data/d .env.staging")
    objects = BlobStore(tmp_path / "store")
    with contextlib.closing(Log()) as log:
        async with Driven(root, log=log, snapshots=objects) as rig:
            call = await rig.run(bash("rm .env data/d .env.staging keep"))
            patch = await rig.undoing.patch([n.change for n in await rig.undoing.net_changes()])
            await rig.undo(call)
            await rig.ask()
    assert b"in keep" in patch and (root / ".env").read_text() == "KEY=hunter2\n"
    assert b"hunter2" not in (log.folder / "log.jsonl").read_bytes() + patch
    stored = [objects.folder, *objects.folder.rglob("*")]
    assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in stored)


async def test_undo_works_when_the_new_file_is_too_large_to_store(root, small_budgets):
    async with Driven(root) as rig:
        call = await rig.run(bash(f"{LARGE} > keep"))
        assert facts_of(rig).changes[0].after.blob.startswith("stamp:")
        await rig.undo(call)
        assert (root / "keep").read_text() == "in keep\n"
        await rig.redo()
        assert (root / "keep").stat().st_size == 11_000_000


async def test_undo_leaves_an_unstored_file_that_was_edited_since(root, small_budgets):
    async with Driven(root) as rig:
        call = await rig.run(bash(f"{LARGE} > keep"))
        shell(root, "echo mine >> keep")
        with pytest.raises(CannotUndo, match="outside edit"):
            await rig.undo(call)


@pytest.mark.parametrize("folder", ["bulk", "."])
async def test_a_command_that_outgrows_the_limit_is_undone_and_snapshots_resume(
    root, monkeypatch, folder
):
    monkeypatch.setattr(scanner, "MAX_BYTES", 5000)
    async with Driven(root) as rig:
        bulk = f"mkdir -p {folder}; seq 5000 | split - {folder}/x"
        await rig.undo(await rig.run(unseen(f"rm keep; echo more >> .gitignore; {bulk}")))
        assert (root / "keep").exists() and "more" not in (root / ".gitignore").read_text()
        await rig.run(unseen(f"rm {folder}/x*"))
        assert "snapshots are off" in facts_of(rig).uncovered
        await rig.undo(await rig.run(unseen("rm keep")))
    assert (root / "keep").exists() and len(rig.of(Noticed)) == 1


async def test_what_the_user_saves_during_a_slow_command_stays_unless_it_is_included(root, is_slow):
    async with Driven(root) as rig:
        rig.start(bash("mkdir -p data; echo 1 > made; echo go; until [ -e thesis ]; do :; done"))
        await rig.see(CallPrinted)
        shell(root, "echo mine | tee -a keep data/d; echo mine > thesis")
        await rig.idle()
        call, mine = rig.of(CallFinished)[-1].call_id, files(root)
        plan = await rig.undo(call)
        assert [change.path for change in plan.uncertain] == ["data/d", "keep", "thesis"]
        assert mine.keys() - files(root).keys() == {"project/made"}
        assert files(root).items() <= mine.items()
        await rig.redo()
        await rig.undo(call, included=["keep", "thesis"])
        assert not (root / "thesis").exists() and "mine" in (root / "data/d").read_text()
        await rig.redo()
        assert files(root) == mine


@pytest.mark.parametrize(
    ("call", "result"),
    [
        (unseen("mv ../downloads/d ."), "d"),
        (bash('mv "$(ls ../downloads/d)" d'), "d"),
        (unseen("mv build/b b"), "b"),
        (bash("mv ../downloads/huge huge"), "huge"),
        (bash("gzip -c ../downloads/huge > huge.gz; rm ../downloads/huge"), "huge.gz"),
        (bash("mv ../downloads/huge keep"), "keep"),
    ],
)
async def test_undo_never_removes_a_last_copy(root, small_budgets, call, result):
    shell(root, "seq 2000 > ../downloads/huge")
    async with Driven(root) as rig:
        call_id = await rig.run(call)
        content = (root / result).read_bytes()
        with contextlib.suppress(CannotUndo):
            await rig.undo(call_id, included=[result] * (result != "keep"))
    assert (root / result).read_bytes() == content


@pytest.mark.parametrize(
    ("command", "source"),
    [
        ("sh pack ../downloads/d", "../downloads/d"),
        ("sh pack_all ../downloads", "../downloads/d"),
        ("sh pack_mine", "../downloads/my song"),
        ("cd data && sh ../pack ../../downloads/d && mv packed ..", "../downloads/d"),
        ("""echo 'sh pack "../downloads/my song"' | sh""", "../downloads/my song"),
        ("sh <<END\nsh pack ../downloads/d\nEND", "../downloads/d"),
    ],
)
@pytest.mark.parametrize("is_consumed", [True, False])
async def test_a_conversions_result_stays_if_its_unsaved_source_is_gone(
    root, monkeypatch, command, source, is_consumed
):
    monkeypatch.setattr(snapshot_tracker, "QUICK_SECONDS", 60)
    (root / "../downloads/my song").write_text("la\n")
    (root / "pack").write_text('gzip <"$1" >packed' + '; rm "$1"' * is_consumed)
    (root / "pack_all").write_text('sh pack "$1"/d')
    (root / "pack_mine").write_text(f"sh pack '{root.parent}/downloads/my song'")
    async with Driven(root) as rig:
        call_id = await rig.run(bash(command))
        assert ("packed (may be the last copy" in facts_of(rig).uncovered) == is_consumed
        with contextlib.suppress(CannotUndo):
            await rig.undo(call_id)
    assert ((root / "packed").exists(), (root / source).exists()) == (is_consumed, not is_consumed)


@pytest.mark.parametrize(
    ("command", "saved"),
    [
        ("mkdir -p docs", "docs/thesis"),
        ("cp -r data docs", "docs/thesis"),
        ("sed -i s/in/on/ keep", "keep"),
        ("echo draft > report", "report"),
    ],
)
async def test_a_later_save_is_the_users_though_the_command_began_by_writing_there(
    root, is_slow, monkeypatch, command, saved
):
    monkeypatch.setattr(attribution, "EARLY_SECONDS", 0)
    async with Driven(root) as rig:
        rig.start(bash(f"{command}; echo go; until [ -e ../go ]; do sleep 0.01; done"))
        await rig.see(CallPrinted)
        shell(root, f"sleep 0.05; echo mine >> {saved}; touch ../go")
        await rig.idle()
        await rig.undo(rig.of(CallFinished)[-1].call_id)
    assert "mine" in (root / saved).read_text()


async def test_a_line_that_is_added_to_gits_settings_is_taken_back(root):
    before = (root / ".git/config").read_text()
    async with Driven(root) as rig:
        await rig.undo(await rig.run(bash("echo '# x' >> .git/config")))
    assert (root / ".git/config").read_text() == before


async def test_what_git_is_told_to_discard_comes_back(root, is_slow):
    shell(root, "git add keep; echo mine >> keep")
    async with Driven(root) as rig:
        await rig.undo(await rig.run(bash("git checkout -- keep")))
    assert (root / "keep").read_text() == "in keep\nmine\n"


async def test_what_an_undo_left_is_told_reviewed_and_undone_later(root, is_slow):
    start = files(root)
    async with Driven(root) as rig:
        first = await rig.run(bash("echo x=5 | tee keep made"))
        second = await rig.run(unseen("sed -i s/=/==/ keep"))
        done = files(root)
        plan = await rig.undo(first, second)
        assert set(plan.left) == {(first, "keep"), (second, "keep")}
        assert [net.change.path for net in await rig.undoing.net_changes()] == ["keep"]
        await rig.ask()
        assert "made (deleted). Changes to keep stay." in str(rig.messages)
        await rig.undo(first, second, included=["keep"])
        assert files(root) == start
        await rig.redo()
        assert (root / "keep").read_text() == "x==5\n" and not (root / "made").exists()
        await rig.redo()
        assert files(root) == done


async def test_half_of_a_move_is_not_undone_alone(root, is_slow):
    async with Driven(root) as rig:
        await rig.undo(await rig.run(unseen("mv keep moved")), included=["moved"])
    assert (root / "moved").exists()


async def test_unpacking_an_archive_is_undone_though_its_files_are_old(root):
    shell(root, "tar cf ../a.tar -C ../downloads d")
    async with Driven(root) as rig:
        await rig.undo(await rig.run(bash("tar xf ../a.tar")))
    assert not (root / "d").exists()


def allowed_by_rule(root, user, **options):
    rig = Driven(root, Mode.ASK, user=user, **options)
    rig.agent.permissions.grant(
        ["bash", "edit(**)", "edit(/.env)", "read(/.env)", "edit(//**)", "read(//**)"]
    )
    return rig


def warnings(user):
    return [[c.text for c in each.checks if "undo" in c.text] for each in user.requests]


async def test_a_rule_does_not_let_a_command_destroy_what_undo_cannot_restore(root, small_budgets):
    shell(root, "seq 2000 > data/huge")
    user = User(False, True)
    async with allowed_by_rule(root, user) as rig:
        for command in ("rm db.sqlite3", "rm -r data", "rm data/huge"):
            await rig.run(bash(command))
    assert warnings(user) == [
        ["undo cannot restore data/ (too much to save)"],
        ["undo cannot restore data/huge (too much to save)"],
    ]
    assert [result.status for result in rig.results] == ["succeeded", "cancelled", "succeeded"]


async def test_what_no_snapshot_covers_is_asked_about_once(root, small_budgets):
    shell(root, "seq 2000 > data/huge")
    user = User(True, True)
    async with allowed_by_rule(root, user) as rig:
        for call in (bash("make"), bash("seq 2000 > a.log; make"), bash("make")):
            await rig.run(call)
        await rig.run(Use("bash", {"command": "sh -c 'tail -f a.log'", "run_in_background": True}))
    assert warnings(user) == [
        ["if it changes data/, undo cannot restore that (too much to save)"],
    ]


async def test_with_nobody_to_ask_only_a_command_that_names_the_file_is_blocked(
    root, small_budgets
):
    shell(root, "seq 2000 > data/huge")
    async with allowed_by_rule(root, None) as rig:
        await rig.run(bash("true; sh -c : $(make)"), bash("rm data/huge"))
    assert [result.status for result in rig.results] == ["succeeded", "blocked"]
    assert (root / "data/huge").exists()


async def test_the_dialog_names_the_ignored_files_that_git_clean_deletes(root):
    user = User(False)
    async with Driven(root, Mode.ASK, user=user) as rig:
        await rig.run(bash("git clean -fdx"))
    assert user.requests[0].checks[0].text == (
        "deletes git-ignored files too: .env, build/, data/, db.sqlite3, node_modules/, out/"
    )


NAMES = ["keep", "a", "src/b", ".env", "data/d", "db.sqlite3", "big.log", "large"]
FAR_NAMES = ["build/b", "../downloads/d", "../downloads/huge"]
COMMANDS = [
    "rm {a}",
    "rm -r data",
    "mv {a} {b}",
    "cp {a} {b}",
    "echo made{n} > {a}",
    "seq 3000 > {a}",
    "gzip -f {a}",
]


class Story:
    """Random work on a project, by an agent whose user presses only the default keys."""

    def __init__(self, root, seed):
        self.root, self.chance = root, random.Random(seed)
        self.objects = BlobStore(root.parent / "store")
        self.user, self.log = User(*[True] * 200), Log()
        self.precious, self.saved = set(), {}
        self.saves, self.events = 0, []
        for name in (*NAMES, *FAR_NAMES):
            self.save(name)

    def save(self, name):
        self.saves += 1
        padding = {"large": 10_500_000, "big.log": 1500, "../downloads/huge": 5000}.get(name, 0)
        path = self.root / name
        path.parent.mkdir(exist_ok=True)
        self.precious.discard(path.read_bytes() if path.exists() else None)
        path.write_bytes(content := b"\0mine %d." % self.saves + b"." * padding)
        self.precious.add(content)
        self.saved[name] = content

    def holds(self, name, content):
        return (self.root / name).is_file() and (self.root / name).read_bytes() == content

    def on_disk(self):
        return {data for _, data in files(self.root).values()}

    def recoverable(self):
        """What is on disk, and what an undo or a redo that is on offer would write."""
        found = self.on_disk()
        for event in self.rig.events + self.events:
            changes = event.changes if isinstance(event, FilesRestored) else ()
            if isinstance(event, CallFinished | CallAmended):
                changes = event.result.facts.changes
            for change in changes:
                with contextlib.suppress(BlobMissing):
                    found.update([self.objects.get(change.before.blob)] if change.before else [])
        return found

    async def open(self):
        self.rig = allowed_by_rule(self.root, self.user, log=self.log, snapshots=self.objects)
        await self.rig.agent.__aenter__()

    async def close(self):
        await self.rig.agent.__aexit__(None)
        self.log.close()
        self.events += self.rig.events

    async def command(self, number):
        is_seen = self.chance.random() < 0.6
        a, b = self.chance.sample(NAMES + FAR_NAMES * is_seen, 2)
        if not is_seen and self.chance.random() < 0.2:
            a = self.chance.choice(FAR_NAMES)
            text = f"mv {a} {b}"
        else:
            text = self.chance.choice(COMMANDS).format(a=a, b=b, n=number)
        text = text if is_seen else f"echo '{text}' | sh"
        before = files(self.root)
        for name in (a, b):  # what the command puts there is not the user's save
            self.saved.pop(name, None)
        during = self.chance.choice(["nothing", "save", "save", "kill"])
        snapshot_tracker.QUICK_SECONDS = 600 if during == "nothing" else 0
        flag, count = self.root.parent / "store/go", len(self.rig.of(CallPrinted))
        self.rig.start(bash(f"({text}) 2>&-; echo; until [ -e {flag} ]; do sleep 0.01; done"))
        await self.rig.see(CallPrinted, count + 1)
        if during == "kill":
            await self.kill()
        else:
            if during == "save":
                self.save(f"new{number}")
                self.save(self.chance.choice([name for name in NAMES[:6] if name not in text]))
            flag.touch()
            await self.rig.idle()
            flag.unlink()
        said = " ".join(text for each in warnings(self.user) for text in each)
        named = [
            f"project/{name}" for name in (*NAMES, "data/") if name in said.replace(",", "").split()
        ]
        named += [f"project/{name}" for name in re.findall(r"\S+\.gz|build/b", said)]
        for name, (_, content) in before.items():
            is_named = name.startswith(tuple(named)) or f"/{name}" in said
            if is_named and content not in self.on_disk():
                self.precious.discard(content)

    async def kill(self):
        """Go on from the log as it is at this instant, as after `kill -9`."""
        path = self.log.folder / "log.jsonl"
        so_far, known = path.read_bytes(), len(self.events) + len(self.rig.events)
        await self.close()
        path.write_bytes(so_far)
        self.log, self.events = Log.resume(self.log.id), self.events[:known]
        await self.open()

    async def take_back(self):
        """Undo one call or rewind all since it, and perhaps redo that."""
        ids = [e.call_id for e in self.events + self.rig.events if isinstance(e, CallFinished)]
        ids += [e.call_id for e in self.events + self.rig.events if isinstance(e, CallAmended)]
        start, before = self.chance.randrange(len(ids)), files(self.root)
        mine = {name: data for name, data in self.saved.items() if self.holds(name, data)}
        try:
            plan = await self.rig.undoing.plan_undo(
                ids[start : self.chance.choice([start + 1, None])]
            )
        except CannotUndo:
            return
        if not plan.changes:
            return
        await self.rig.undoing.apply(plan)
        assert [name for name, data in mine.items() if not self.holds(name, data)] == []
        if self.chance.random() < 0.5:
            await self.rig.redo()
            assert files(self.root) == before


@pytest.mark.parametrize("seed", range(int(os.environ.get("STORY_SEEDS", "8"))))
async def test_no_content_is_ever_beyond_recovery_unless_a_dialog_named_it(root, monkeypatch, seed):
    monkeypatch.setattr(backups, "NAMED_BUDGET", BackupBudget(20, 11_000_000, 4000))
    monkeypatch.setattr(backups, "STANDING_BUDGET", BackupBudget(20, 11_000_000, 1000))
    if seed % 2:
        monkeypatch.setattr(backups, "NAMED_BUDGET", evolve(backups.NAMED_BUDGET, file_bytes=10**8))
    story = Story(root, seed)
    await story.open()
    try:
        for number in range(10):
            await story.command(number)
            assert story.precious <= story.recoverable()
            await story.take_back()
            assert story.precious <= story.recoverable()
    finally:
        await story.close()


@pytest.mark.parametrize("folder", [".venv", "api/.venv"])
async def test_an_install_says_before_and_after_that_undo_leaves_the_environment(root, folder):
    packages = f"{folder}/lib/python3.11/site-packages"
    shell(
        root,
        f"""echo .venv >> .gitignore; mkdir -p {packages} {folder}/bin; touch {folder}/pyvenv.cfg
        echo 'mkdir -p {packages}/$2' > {folder}/bin/pip; chmod +x {folder}/bin/pip""",
    )
    user, uncovered = User(True, True, True), []
    async with Driven(root, Mode.ASK, user=user) as rig:
        for arguments in ("install six", "import __pycache__", "install six"):
            await rig.run(bash(f"{folder}/bin/pip {arguments}"))
            uncovered.append(facts_of(rig).uncovered)
    install, other, _ = (" ".join(check.text for check in each.checks) for each in user.requests)
    assert f"undo cannot restore packages in {folder}/, node_modules/ (git-ignored)" in install
    assert "undo" not in other
    elsewhere = "any packages that it changed outside the workspace"
    assert uncovered == [f"{folder}/ (git-ignored)", "", elsewhere]


@pytest.mark.parametrize(
    "command",
    [
        "for i in 1 2; do echo x >> keep; sleep 0.02; done",
        "echo x >> keep; sleep 0.02; echo x >> keep",
    ],
)
async def test_a_file_that_a_command_writes_again_later_is_still_its_own(
    root, is_slow, monkeypatch, command
):
    monkeypatch.setattr(attribution, "EARLY_SECONDS", 0)
    async with Driven(root) as rig:
        await rig.run(bash(command))
    assert [(each.path, each.is_uncertain) for each in facts_of(rig).changes] == [("keep", False)]
