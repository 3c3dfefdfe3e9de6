"""repeat_torch.py TRACE.json.gz COPIES OUT.json.gz: a longer file of torch.profiler, made of one run over and over."""

import gzip
import json
import re
import sys

IDS = ("correlation", "External id", "Sequence number", "Ev Idx")
ID_STRIDE = 10_000_000

source, copies, output = sys.argv[1:]
with gzip.open(source) as file:
    trace = json.load(file)
events = trace.pop("traceEvents")
timed = [event for event in events if event["ph"] != "M" and event.get("cat") != "Trace"]
period = int(max(event["ts"] + event.get("dur", 0) for event in timed) - min(event["ts"] for event in timed)) + 1
steps = {event["name"] for event in timed if event["name"].startswith("ProfilerStep#")}


def later(event: dict, copy: int) -> dict:
    moved = {**event, "ts": event["ts"] + copy * period}
    if "id" in event:
        moved["id"] += copy * ID_STRIDE
    if "args" in event:
        moved["args"] = {key: value + copy * ID_STRIDE if key in IDS else value for key, value in event["args"].items()}
    if event["name"] in steps:
        moved["name"] = re.sub(r"\d+", lambda number: str(int(number[0]) + copy * len(steps)), event["name"])
    return moved


with gzip.open(output, "wt", compresslevel=6) as out:
    out.write(json.dumps(trace, indent=1)[:-1] + ', "traceEvents": [\n')
    for copy in range(int(copies)):
        out.writelines(json.dumps(later(event, copy)) + ",\n" for event in timed)
    out.write(",\n".join(json.dumps(event) for event in events if event["ph"] == "M") + "]}")
