"""The installed package, with folders laid out as an agent does it and threads for ranks."""

import importlib.metadata
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import godwit


class Gang:
    """An all-reduce among threads, which counts its rounds."""

    def __init__(self, size):
        self.values, self.rounds = [], 0
        self.barrier = threading.Barrier(size, action=self.close_round, timeout=60)

    def close_round(self):
        self.result, self.values, self.rounds = max(self.values), [], self.rounds + 1

    def __call__(self, value):
        self.values.append(value)
        self.barrier.wait()
        return self.result


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)

    def variables(self, node=0):
        control = self.root / f"control-{node}"
        control.mkdir(exist_ok=True)
        return {
            "GODWIT_ATTEMPT": "2",
            "GODWIT_NODE_RANK": str(node),
            "GODWIT_CONTROL_DIR": str(control),
            "GODWIT_CHECKPOINT_DIR": str(self.root / f"entries-{node}"),
            "GODWIT_CHECKPOINT_MARKER": "" if node else "state/OK",
            "GODWIT_RESUME_FROM": "",
        }

    def attempt(self, node=0, env=(), **options):
        with mock.patch.dict(os.environ, {**self.variables(node), **dict(env)}):
            return godwit.Attempt(**options)

    def on_two_nodes(self, work, env=(), **options):
        self.gang = Gang(2)
        attempts = [self.attempt(n, env, all_reduce_max=self.gang, **options) for n in (0, 1)]
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(work, (0, 1), attempts))


class InAJob(Case):
    def test_ranks_stop_at_one_step_though_only_one_is_told_and_they_seldom_confer(self):
        def train(node, attempt):
            for step in range(1, 2000):
                if (node, step) == (1, 1000):
                    (self.root / "control-1/stop").touch()
                if attempt.poll(step) == godwit.Request(save=True, stop=True):
                    return step

        first, second = self.on_two_nodes(train, poll_seconds=3600)
        self.assertEqual(first, second)
        self.assertIn(first, range(1000, 1032))
        self.assertLess(self.gang.rounds, 40)

    def test_a_request_that_reaches_one_node_late_causes_one_save(self):
        def train(node, attempt):
            saves = []
            for step in range(1, 10):
                if step == (3, 6)[node]:
                    (self.root / f"control-{node}/save").touch()
                if attempt.poll(step).save:
                    with attempt.checkpoint(f"step-{step}"):
                        saves.append(step)
            return saves

        self.assertEqual(self.on_two_nodes(train, poll_seconds=0), [[3], [3]])
        self.assertEqual(list(self.root.rglob("OK")), [self.root / "entries-0/step-3/state/OK"])

    def test_a_live_job_outlasts_a_node_that_is_told_to_go(self):
        def train(node, attempt):
            for step in range(1, 10):
                if step == (7, 2)[node]:
                    (self.root / f"control-{node}/stop").touch()
                if attempt.poll(step).stop:
                    return step

        self.assertEqual(self.on_two_nodes(train, {"HOROVOD_ELASTIC": "1"}), [7, 7])

    def test_the_marker_is_absent_until_the_ranks_have_met_and_after_a_failed_save(self):
        marker, seen = self.root / "entries-0/last/state/OK", []
        attempt = self.attempt(all_reduce_max=lambda value: seen.append(marker.exists()))
        with attempt.checkpoint("last"):
            seen.clear()
        self.assertEqual((seen, marker.exists()), ([False], True))
        with self.assertRaises(OSError), attempt.checkpoint("last"):
            raise OSError("no space")
        self.assertFalse(marker.exists())

    def test_a_checkpoint_that_would_not_be_stored_is_refused(self):
        attempt = self.attempt()
        for name in ("", "..", ".hidden", "a.tmp", "a/b", "/elsewhere", "a\nb"):
            with self.assertRaisesRegex(ValueError, "would not store"), attempt.checkpoint(name):
                pass
        with self.assertRaisesRegex(ValueError, "would not store"):
            attempt.complete(self.root)

    def test_the_last_step_is_reported_and_a_later_stop_undoes_finish(self):
        attempt, control = self.attempt(), self.root / "control-0"
        for step in range(1, 101):
            attempt.report(step, 100)
        attempt.finish()
        progress = json.loads((control / "progress").read_text())
        self.assertEqual(progress, {"step": 100, "total": 100})
        self.assertTrue((control / "finished").exists())
        (control / "stop").touch()
        self.assertTrue(attempt.poll(101).stop)
        self.assertFalse((control / "finished").exists())

    def test_ranks_that_cannot_confer_are_told_so(self):
        with mock.patch.dict(os.environ, WORLD_SIZE="2"):
            self.assertRaisesRegex(RuntimeError, "all_reduce_max", self.attempt().poll, 1)

    def test_only_the_term_of_a_stop_is_left_to_polling(self):
        script = "import signal, godwit._signals as s; s.leave_stops_to_polling()\n"
        command = [sys.executable, "-c", script + "signal.raise_signal(signal.SIGTERM)"]
        env = self.variables()
        self.assertEqual(subprocess.call(command, env=env), -signal.SIGTERM)
        (self.root / "control-0/stop").touch()
        self.assertEqual(subprocess.call(command, env=env), 0)


class OutsideGodwit(Case):
    def test_nothing_is_asked_and_a_named_folder_is_resumed_from(self):
        attempt = godwit.Attempt(local_dir=self.root)
        self.assertEqual((attempt.number, attempt.resume_from), (None, None))
        self.assertEqual(attempt.poll(1), godwit.Request())
        for step in (9, 10):
            with attempt.checkpoint(f"step-{step}"):
                pass
        attempt.finish()
        (self.root / "step-11").mkdir()
        self.assertEqual(godwit.Attempt(local_dir=self.root).resume_from, self.root / "step-10")

    def test_the_package_is_typed_and_needs_nothing(self):
        self.assertTrue(Path(godwit.__file__).with_name("py.typed").exists())
        self.assertIsNone(importlib.metadata.requires("godwit"))
