"""The Python client, against the `godwit dev` of three coordinators that GODWIT_CONFIG names."""

import http.server
import json
import os
import signal
import subprocess
import tempfile
import threading
import unittest
import urllib.request
from pathlib import Path

import godwit

DEV = Path(os.environ["GODWIT_CONFIG"]).parent
ENTRANCE = json.loads((DEV / "http.json").read_text())
URLS, TOKEN = ENTRANCE["urls"], ENTRANCE["token"]


def text_of(client: godwit.Client, job: int) -> str:
    return "".join(piece.text for piece in client.logs(job, follow=True))


class LosesAnswers(http.server.BaseHTTPRequestHandler):
    """Passes a submission on, and hangs up without the answer."""

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = urllib.request.Request(URLS[0] + self.path, body, dict(self.headers))
        urllib.request.urlopen(request).close()
        self.server.passed_on += 1


class ClientTest(unittest.TestCase):
    def setUp(self) -> None:
        self.client = godwit.Client()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_a_job_is_followed_to_its_end(self) -> None:
        spec = {"name": "a/b #1", "run": "echo 語; echo oops >&2; exit 3"}
        submitted = self.client.submit(spec, key='any "text"\n語')
        events = list(self.client.events(submitted.id, follow=True))
        self.assertEqual(events[0]["type"], "godwit.v1.job.submitted")
        self.assertIn("godwit.v1.job.failed", [event["type"] for event in events])
        self.assertEqual(list(self.client.events(submitted.id, after=events[0]["id"])), events[1:])

        job = self.client.wait("a/b #1")
        self.assertEqual((job.id, job.state, job.exit_code), (submitted.id, "failed", 3))
        pieces = {(piece.stream, piece.text) for piece in self.client.logs(job.id)}
        self.assertEqual(pieces, {("stdout", "語\n"), ("stderr", "oops\n")})
        again = self.client.submit(spec, key='any "text"\n語')
        self.assertEqual((again.id, again.existing), (job.id, True))

    def test_a_wait_that_times_out_leaves_the_job_to_be_cancelled(self) -> None:
        job = self.client.submit("run: x\ngpus: 64", key="large")
        self.assertTrue(job.warnings)
        with self.assertRaises(TimeoutError):
            self.client.wait(job.id, timeout=0.1)
        self.client.cancel(key="large")
        self.assertEqual(self.client.wait(job).state, "cancelled")

    def test_a_workdir_is_shipped_without_what_git_ignores(self) -> None:
        for name, text in {
            ".gitignore": "*.key\nout/",
            "src/a": "",
            "src/b.key": "",
            "out/c": "",
        }.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)
        os.link(self.folder / "src/a", self.folder / "twin")
        spec = {"run": "find . -type f | LC_ALL=C sort", "workdir": self.folder}
        with self.assertRaisesRegex(godwit.Error, "git init"):
            self.client.submit(spec)
        subprocess.run(["git", "init", "-q", self.folder], check=True)
        listing = text_of(self.client, self.client.submit(spec).id)
        self.assertEqual(listing.split(), ["./.gitignore", "./src/a", "./twin"])

    def test_refusals_name_the_field_and_are_not_repeated(self) -> None:
        for call, code, field in [
            (lambda: self.client.submit({"run": "x", "gpuz": 1}), "invalid", "gpuz"),
            (lambda: self.client.submit("#" * (20 << 20)), "too_large", None),
            (lambda: godwit.Client(URLS, "gwt_wrong").status(1), "unauthorized", "Authorization"),
        ]:
            with self.assertRaises(godwit.Refused) as caught:
                call()
            self.assertEqual((caught.exception.code, caught.exception.field), (code, field))
        with self.assertRaisesRegex(godwit.Error, "GODWIT_TOKEN"):
            godwit.Client(URLS)

    def test_a_submission_whose_answer_is_lost_makes_one_job(self) -> None:
        lossy = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), LosesAnswers))
        lossy.passed_on = 0
        threading.Thread(target=lossy.serve_forever).start()
        self.addCleanup(lossy.shutdown)
        lossy_url = f"http://127.0.0.1:{lossy.server_port}"

        before = self.client.submit({"run": "true"}).id
        job = godwit.Client([lossy_url, URLS[0]], TOKEN).submit({"run": "true"})
        self.assertEqual((job.id, job.existing, lossy.passed_on), (before + 1, False, 1))
        with self.assertRaises(godwit.Unreachable):
            godwit.Client(lossy_url, TOKEN, patience=0).submit({"run": "true"})


class FailoverTest(unittest.TestCase):
    """It comes last by its name, since it leaves a coordinator dead."""

    def test_output_is_whole_although_the_coordinator_that_served_it_is_killed(self) -> None:
        request = urllib.request.Request(URLS[0] + "/v1/cluster")
        request.add_header("Authorization", f"Bearer {TOKEN}")
        leader = json.load(urllib.request.urlopen(request))["leader"]
        first = int(leader.removeprefix("coordinator-")) - 1
        client = godwit.Client(URLS[first:] + URLS[:first], TOKEN)
        gate = Path("gate").absolute()
        run = f"seq 3; until [ -e {gate} ]; do sleep 0.05; done; seq 4 6"
        job = client.submit({"run": run}).id

        output = client.logs(job, follow=True)
        text = next(output).text
        processes = json.loads((DEV / "processes.json").read_text())
        os.kill(next(it["pid"] for it in processes if it["name"] == leader), signal.SIGKILL)
        gate.touch()
        text += "".join(piece.text for piece in output)
        self.assertEqual(text, "1\n2\n3\n4\n5\n6\n")
        self.assertTrue(client.wait(job).succeeded)


if __name__ == "__main__":
    unittest.main()
