"""Runs `godwit validate` on every Kubeflow job under a folder, and prints each verdict.

A TrainJob is checked together with the runtime that it names, if that is a file under the folder
too.

Usage: validate_manifests.py GODWIT FOLDER
"""

import collections
import json
import re
import subprocess
import sys
from pathlib import Path

JOB = re.compile(r'^(?:| {0,4}")kind"?: *"?(\w+Job)\b', re.MULTILINE)
RUNTIME = re.compile(r"^kind: *\w*TrainingRuntime\s+metadata:\s+name: *(\S+)", re.MULTILINE)
REFERENCE = re.compile(r"runtimeRef:.*?\bname: *(\S+)", re.DOTALL)


def main(godwit: str, folder: Path) -> None:
    paths = sorted(path for path in folder.rglob("*") if path.suffix in {".yaml", ".yml", ".json"})
    texts = {path: path.read_text(errors="replace") for path in paths}
    runtimes = {
        found[1]: text
        for text in texts.values()
        if (found := RUNTIME.search(text)) and not JOB.search(text)
    }
    counts: collections.Counter[str] = collections.Counter()
    for path, text in texts.items():
        if not (kind := JOB.search(text)):
            continue
        reference = REFERENCE.search(text)
        runtime = runtimes.get(reference[1], "") if reference else ""
        command, file = [godwit, "validate", "--json", "-"], f"{text}\n---\n{runtime}"
        answer = subprocess.run(command, input=file, capture_output=True, text=True, check=False)
        (verdict,) = json.loads(answer.stdout)
        word = "accepted" if verdict["valid"] else "refused"
        counts[word] += 1
        counts[f"{word} {kind[1]}"] += 1
        print(f"{word}  {kind[1]}  {path.relative_to(folder)}")
        if error := verdict["error"]:
            print(f"    because of {error['field']}: {error['message']}")
        for warning in verdict["warnings"]:
            print(f"    warning: {warning}")
    if not counts:
        sys.exit(f"there is no job manifest under {folder}")
    print()
    for name, count in sorted(counts.items()):
        print(f"{count:4} {name}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]))
