"""The label join, slowly and plainly, for streams whose times need no judging. It imports nothing of ours."""

from collections import Counter


class TwinJoin:
    """Takes one message at a time, and keeps the examples that a model should hold."""

    def __init__(self, window_seconds, assume=None, assume_after_seconds=None):
        self._window_seconds, self._assume, self._after_seconds = window_seconds, assume, assume_after_seconds
        self._events, self._waiting = {}, {}  # by id
        self.examples, self.unmatched = Counter(), []

    def take(self, message, time):
        self._pass(time)
        key = message["id"]
        stands_in = not message.get("text") and "label" in message
        if "text" in message and not stands_in and self._events.get(key, {}).get("stands_in"):
            self._waiting[key] = self._events[key]["label"], time
            self._set(self._events.pop(key), None)
        if "text" in message and key not in self._events:
            self._events[key] = {"text": message["text"], "time": time, "label": None, "is_due": False}
            self._events[key]["stands_in"] = stands_in
            self._set(self._events[key], self._waiting.pop(key, (None, None))[0])
        if "label" not in message:
            return
        if key in self._events:
            self._set(self._events[key], message["label"])
        else:
            self._waiting.pop(key, None)
            self._waiting[key] = message["label"], time

    def _pass(self, time):
        for key, event in list(self._events.items()):
            if self._assume and not event["is_due"] and time - event["time"] >= self._after_seconds:
                event["is_due"] = True
                self._set(event, event["label"] or self._assume)
            if time - event["time"] > self._window_seconds:
                del self._events[key]
        for key, (_, since) in list(self._waiting.items()):
            if time - since > self._window_seconds:
                del self._waiting[key]
                self.unmatched.append(key)

    def _set(self, event, label):
        if event["label"]:
            self.examples[event["text"], event["label"]] -= 1
        if label:
            self.examples[event["text"], label] += 1
        event["label"] = label
