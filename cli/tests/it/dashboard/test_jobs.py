"""The list of jobs, and a job's own page."""

from playwright.sync_api import expect
from scene import HTML, PageTest

SAVER = r"""
save() { mkdir "$GODWIT_CHECKPOINT_DIR/$1" && touch "$GODWIT_CHECKPOINT_DIR/$1/DONE"; }
printf 'epoch 1%%\r\033[32mepoch 100%%\033[0m\r\n'
save "early-$GODWIT_ATTEMPT"
until [ -e "$GODWIT_CONTROL_DIR/stop" ]; do sleep 0.1; done
echo "stopping attempt $GODWIT_ATTEMPT"
save "late-$GODWIT_ATTEMPT"
"""


class Jobs(PageTest):
    def test_the_list_searches_filters_and_pages(self):
        array = self.submit(name="sweep", array="1-60", gpus=64, labels={"study": "warmup"})
        self.sign_in("jobs")
        names = self.page.locator("tbody .name")
        expect(names.first).to_have_text("sweep")
        self.press("/")
        self.page.keyboard.type("Secret")
        expect(names).to_have_text(["secret-next", "secret-model"])
        self.page.get_by_role("button", name="Running 1").click()
        expect(names).to_have_text(["secret-model"])
        self.page.get_by_label("Tenant", exact=True).select_option("vision")
        self.page.get_by_role("link", name="Clear the search").click()
        expect(self.page.get_by_role("searchbox")).to_have_value("")

        self.page.get_by_role("searchbox").fill("study=warm")
        expect(names).to_have_text(["sweep"])
        names.click()
        expect(self.page.locator(".facts")).to_contain_text(f"Job {array}")
        self.page.get_by_role("link", name="60 pending").click()
        expect(names).to_have_count(50)
        self.page.get_by_role("link", name="Older").click()
        expect(names).to_have_count(10)

    def test_a_job_that_is_interrupted_shows_its_whole_life(self):
        job = self.submit(name="saver", run=SAVER, gpus=2, checkpoint={"keep": 1})
        self.sign_in(f"jobs/vision/{job}")
        entries, output = self.panel("Checkpoints").locator(".name"), self.page.get_by_role("log")
        expect(entries).to_have_text(["early-1"])
        expect(self.panel("Output").locator("header")).to_contain_text("Following")
        expect(output.locator("span")).to_have_text(["epoch 100%"])
        first = self.cluster.json("cluster", "status")["seq"]
        self.page.get_by_role("button", name="Suspend").click()
        self.page.get_by_role("button", name="Resume").click()
        expect(output.locator("span")).to_have_text(
            ["epoch 100%", "stopping attempt 1", "epoch 100%"]
        )

        # Only the newest is kept, so a fresh page has to find the others in the job's events.
        expect(entries.first).to_have_text("early-2")
        self.page.reload()
        expect(entries).to_have_text(["early-2", "late-1", "early-1"])
        expect(self.page.locator(".spell")).to_have_text(["#1 · 2 GPUs", "#2 · 2 GPUs"])
        expect(self.page.locator(".timeline .stop")).to_have_text("Suspended")
        expect(self.page.locator(".timeline")).to_have_accessible_name(
            "2 attempts on up to 2 GPUs, with 3 checkpoints"
        )
        expect(self.page.locator(".attempts tbody tr")).to_contain_text(["1.2", "Interrupted"])
        expect(self.panel("Receipt")).to_contain_text("Useful work")
        self.page.get_by_label("Attempt", exact=True).select_option("2")
        expect(output.locator("span")).to_have_text(["epoch 100%"])
        self.page.get_by_label("Attempt", exact=True).select_option("")

        self.go(f"jobs/vision/{job}?at={first}")
        expect(entries).to_have_text(["early-1"])
        expect(output.locator("span")).to_have_text(["epoch 100%"])
        expect(self.page.locator(".spell")).to_have_count(1)
        expect(self.page.get_by_role("button", name="Cancel")).to_have_count(0)

    def test_a_job_that_never_falls_silent_is_still_followed(self):
        job = self.submit(name="ticker", run="while true; do echo tick; sleep 1; done")
        self.cluster.job_when("vision", job, lambda status: status["started_at"])
        self.sign_in(f"jobs/vision/{job}")
        expect(self.page.get_by_role("log")).to_contain_text("tick")
        expect(self.panel("Output").locator("header")).to_contain_text("Following")

    def test_cancel_asks_first_and_works_by_keyboard(self):
        job = self.submit(name="doomed")
        self.sign_in(f"jobs/vision/{job}", "member", "vision")
        self.tab_to(self.page.get_by_role("button", name="Cancel…"))
        self.press("Enter")
        expect(self.page.get_by_role("button", name="Keep it")).to_be_focused()
        self.press("Enter")
        expect(self.page.get_by_role("dialog")).to_have_count(0)
        status = self.cluster.json("status", job, "--tenant", "vision")
        self.assertEqual((status["state"], status["reason"]), ("running", None))
        self.press("Enter", "Tab", "Enter")
        expect(self.page.locator(".heading .pill")).to_have_text("Cancelled")
        self.assertEqual(
            self.cluster.json("status", job, "--tenant", "vision")["state"], "cancelled"
        )

    def test_a_long_log_keeps_its_end_and_a_failure_its_reason(self):
        job = self.submit(name="chatty", run="seq 5000; echo 'ValueError: NaN'; exit 3")
        self.sign_in(f"jobs/vision/{job}")
        expect(self.panel("Output").locator("header")).to_contain_text("Complete")
        lines = self.page.get_by_role("log").locator("span")
        expect(lines).to_have_count(2000)
        expect(lines.last).to_have_text("ValueError: NaN")
        lines.last.evaluate("(it) => it.closest('.output').scrollIntoView()")
        expect(lines.last).to_be_in_viewport()
        expect(self.page.locator(".callout")).to_contain_text("exited with status 3")

    def test_html_from_a_user_is_only_ever_text(self):
        run = 'echo "$HTML"; cd "$GODWIT_CHECKPOINT_DIR"; mkdir "<i>"; touch "<i>/DONE"; sleep 3600'
        job = self.submit(
            name=HTML, labels={"<b>": HTML}, env={"HTML": HTML}, run=run, gpus=2, checkpoint={}
        )
        self.submit(name=HTML, gpus=63)

        def assert_text(*places):
            for place in places:
                expect(place).to_contain_text(HTML)
            expect(self.page.locator("#injected, img[src=x]")).to_have_count(0)

        self.sign_in()
        assert_text(self.node("node-3"), self.panel("Queue"))
        self.node("node-3").click()
        assert_text(self.page.get_by_role("dialog"))
        self.go("jobs")
        self.page.get_by_role("searchbox").fill(HTML)
        expect(self.page.locator("tbody .name")).to_have_text([HTML, HTML])
        assert_text(self.page.locator(".label"))
        self.go(f"jobs/vision/{job}")
        expect(self.panel("Checkpoints").locator(".name")).to_have_text("<i>")
        assert_text(
            self.page.locator("h1"),
            self.page.locator(".label"),
            self.page.get_by_role("log"),
            self.panel("Job file"),
        )
        expect(self.page).to_have_title(f"{HTML} · Godwit")
        self.page.get_by_role("button", name="Cancel…").click()
        assert_text(self.page.get_by_role("dialog"))

        # The policy would stop it even if a page forgot.
        self.assertEqual(self.faults, [])
        self.page.remove_listener("console", self.hear)
        with self.assertRaisesRegex(Exception, "TrustedHTML"):
            self.page.evaluate("(html) => { document.body.innerHTML = html }", HTML)
