"""Exports of events, and pages parsed back."""

from html.parser import HTMLParser

from agentrepl.core.calls import Result
from agentrepl.core.events import Attachment, Compacted, Level, Noticed, PromptSent, Renamed
from agentrepl.view.export.document import snapshot
from agentrepl.view.export.formats import export
from agentrepl.view.rows.appearance import Appearance
from tests.support.stories import edited, finished, one_by_one, ran, read, response, said, thought


def exported(events, name, *, masks=True, appearance=None):
    appearance = appearance or Appearance()
    transcript = appearance.new_transcript()
    for event in events:
        transcript.apply(event)
    return export(snapshot(transcript, appearance.registry), name, masks=masks).decode()


def everywhere(text):
    """A conversation with the text in each place that outside text can reach."""
    task = finished("task", {"description": text, "prompt": text}, Result.succeeded(text))
    task = finished("task", {**task.arguments, "subagent_type": text}, task.result)
    calls = [
        ran(text, text, exit_code=1),
        read(f"{text}.md", text),
        edited(text, text, text + "x"),
        finished("web_fetch", {"url": text}, Result.succeeded(text)),
        finished("lookup", {text: text}, Result.failed(text)),
    ]
    return [
        Renamed(text),
        PromptSent(text, (Attachment(text),)),
        thought(text),
        said(text),
        Noticed(text, Level.WARNING, detail=text),
        Compacted(text),
        *one_by_one(calls),
        *response(task),
        said(text, parent_id=task.id),
        *response(ran(text, text), parent_id=task.id),
    ]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.open = [], "", []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag not in ("meta", "br", "hr"):
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if not {"style", "script"} & set(self.open):
            self.text += data
