"""A scripted model provider. Unscripted, it gives every request a valid reply that passes."""

import json
import re
import time
import traceback
from dataclasses import dataclass, field
from functools import cached_property

from tests.support.server import Server

DROP = object()


@dataclass
class Raw:
    """A reply as text, with the reason it ended: `stop`, `length` or `content_filter`."""

    text: str
    finish: str = "stop"


@dataclass
class Http:
    status: int
    message: str = "scripted fault"
    headers: dict = field(default_factory=dict)


@dataclass
class Source:
    ref: str
    text: str
    labels: dict

    def cite(self, quote=None):
        return {"ref": self.ref, "quote": quote or max(self.text.split("\n"), key=len).strip()[:80]}


def texts_in(value):
    if isinstance(value, dict):
        return [text for key in ("text", "content", "parts") if key in value for text in texts_in(value[key])]
    return [text for item in value for text in texts_in(item)] if isinstance(value, list) else [value]


def find_schema(value):
    if isinstance(value, dict) and "properties" in value:
        return value
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return next(filter(None, map(find_schema, children)), None)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    arrived: float = field(default_factory=time.monotonic)

    @cached_property
    def turns(self):
        keys = ("system", "system_instruction", "messages", "contents")
        return texts_in([self.body[key] for key in keys if key in self.body])

    @cached_property
    def text(self):
        return "\n".join(self.turns)

    @cached_property
    def schema(self):
        return find_schema(self.body)

    @property
    def kind(self):
        fields = self.schema["properties"]
        return "side_task" if "requirements" in fields else "report" if "headline" in fields else "trajectory"

    @property
    def is_repair(self):
        return "That reply cannot be used" in self.turns[-1]

    @cached_property
    def sources(self):
        frames = re.findall(r"^<(source-\w+)( [^\n]*)>\n(.*?)^</\1>$", self.text, re.M | re.S)
        labelled = [(dict(re.findall(r' (\w+)="([^"]*)"', labels)), text) for _, labels, text in frames]
        return [Source(labels["ref"], text, labels) for labels, text in labelled]

    def source(self, ending):
        return next(source for source in self.sources if source.ref.endswith(ending))

    def side(self, visible):
        return "\n".join(source.text for source in self.sources if source.labels.get("visible") == visible)

    def _resolved(self, node):
        return self.schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    def reply(self, severity=None, **answers):
        """A valid reply: for a side task with a gap of that `severity`, for a trajectory with those `answers`."""
        if self.kind == "side_task":
            told = next(s for s in reversed(self.sources) if s.labels["visible"] == "yes" and s.ref != "submit-tool")
            requirement = {
                "demand": "The file must be in place.",
                "required_by": self.sources[-1].cite(),
                "reasoning": "Scripted reasoning.",
                "disclosed_by": None if severity else told.cite(),
                "severity": severity,
                "fix": "Put it in the drop folder." if severity else None,
            }
            return {"requirements": [requirement], "explanation": "Scripted explanation."}
        citations = [next(source for source in reversed(self.sources) if len(source.text) > 12).cite()]
        findings = [{"text": "Scripted finding.", "citations": citations}]
        if self.kind == "report":
            return {**dict.fromkeys(self.schema["properties"], findings), "headline": "Scripted headline."}
        reply = {"what_happened": "It worked.", "attack_strategy": None, "key_moments": findings}
        reply |= {"outcome_reason": "Scripted reason.", "issues": []}
        if "dimensions" in self.schema["properties"]:
            reply["dimensions"] = {}
            for name, node in self._resolved(self.schema["properties"]["dimensions"])["properties"].items():
                fields = self._resolved(node)["properties"]
                key = "score" if "score" in fields else "value"
                usual = fields[key].get("minimum", 1) if key == "score" else fields[key].get("enum", ["a phrase"])[0]
                reply["dimensions"][name] = {
                    "justification": "Scripted.",
                    "citations": citations,
                    key: answers.get(name, usual),
                }
        return reply


class Provider(Server):
    """`script(request)` may return a reply, Raw, Http, DROP, or None for the usual reply."""

    def __init__(self):
        super().__init__()
        self.script = lambda request: None
        self.requests = []
        self.in_flight = self.peak = self.answered = 0
        self.script_errors = []
        self.environment = {
            "OPENROUTER_API_BASE": f"{self.url}/v1",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_API_BASE": self.url,
            "GEMINI_API_BASE": f"{self.url}/v1beta",
            **{f"{name}_API_KEY": "scripted-secret" for name in ("OPENROUTER", "OPENAI", "ANTHROPIC", "GEMINI")},
        }

    def take(self, kind=None):
        """The requests since the last call."""
        taken, self.requests = self.requests, []
        return [request for request in taken if kind in (None, request.kind)]

    def respond(self, handler):
        body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        request = Request(handler.path, {name.lower(): value for name, value in handler.headers.items()}, body)
        with self.lock:
            self.requests.append(request)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            reply = self.script(request) or request.reply()
        except Exception:
            self.script_errors.append(traceback.format_exc())
            reply = Http(400, "the test's script failed")
        with self.lock:
            self.in_flight -= 1
            self.answered += isinstance(reply, dict)
        if isinstance(reply, Http):
            handler.send(reply.status, {"error": {"message": reply.message, "type": "scripted"}}, reply.headers)
        elif reply is not DROP:
            handler.send(200, _envelope(request, reply if isinstance(reply, Raw) else Raw(json.dumps(reply))))


def _envelope(request, reply):
    """Every call is 1,000 tokens in and 100 out."""
    if request.path.endswith("/messages"):
        content, usage = [{"type": "text", "text": reply.text}], {"input_tokens": 1000, "output_tokens": 100}
        return {"id": "m", "type": "message", "role": "assistant", "model": request.body["model"]} | {
            "content": content,
            "stop_reason": "end_turn",
            "usage": usage,
        }
    if "generateContent" in request.path:
        candidate = {"content": {"role": "model", "parts": [{"text": reply.text}]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100}
        return {"candidates": [candidate], "usageMetadata": usage}
    choice = {"index": 0, "message": {"role": "assistant", "content": reply.text}, "finish_reason": reply.finish}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": request.body["model"]} | {
        "choices": [choice],
        "usage": usage,
    }
