"""Signing in and out, what each role sees, and what the page says when the cluster does not."""

import json
import os
import signal

from playwright.sync_api import expect
from scene import PageTest


class Access(PageTest):
    def test_the_link_of_godwit_dev_signs_in_and_leaves_no_token_in_the_address(self):
        token = json.loads((self.cluster.folder / "http.json").read_text())["token"]
        self.page.goto(f"{self.url}/#token={token}")
        expect(self.node("node-2")).to_contain_text("secret-model")
        self.assertNotIn(token, self.page.url)
        self.page.reload()
        self.page.get_by_role("button", name="Sign out").click()
        expect(self.page.locator("body")).not_to_contain_text("secret-model")
        self.page.reload()

        field = self.page.get_by_label("Token")
        field.fill("not-a-token")
        self.press("Enter")
        expect(self.page.locator(".problem")).to_contain_text("not valid")
        field.fill(f" {self.url}/#token={token} ")
        self.press("Enter")
        expect(self.node("node-2")).to_contain_text("secret-model")

    def test_a_revoked_token_takes_the_page_away(self):
        name = self.sign_in()
        expect(self.node("node-2")).to_be_visible()
        self.cluster.ask("token", "revoke", name)
        expect(self.page.locator(".problem")).to_contain_text("revoked")
        expect(self.page.locator(".node")).to_have_count(0)

    def test_a_tenant_is_sent_nothing_of_anothers_jobs(self):
        answers = []

        def record(route):
            answer = route.fetch()
            answers.append(answer.text())
            route.fulfill(response=answer)

        self.page.route("**/v1/**", record)
        past = self.cluster.json("cluster", "status")["seq"] - 1
        self.sign_in(role="member", tenant="vision")
        for at in ["", f"?at={past}"]:
            self.go(at)
            expect(self.node("node-1")).to_contain_text("train")
            expect(self.node("node-2")).to_have_accessible_name(
                "node-2, Ready, simulated, 4 of 4 GPUs allocated to other tenants"
            )
            expect(self.panel("Queue")).to_contain_text("huge")
            self.go(f"jobs{at}")
            expect(self.page.locator("tbody")).to_contain_text("train")
            self.go(f"jobs/vision/{self.scene.secret}{at}")
            expect(self.page.get_by_role("main")).to_contain_text("There is no job")
        said = "".join(answers)
        self.assertIn("train", said)
        self.assertNotIn("secret-", said)
        self.assertNotIn("rival", said)

        self.page.unroute_all(behavior="wait")
        self.go(f"jobs/rival/{self.scene.secret}")
        expect(self.page.get_by_role("main")).to_contain_text("cannot act as rival")

    def test_a_reader_is_offered_no_action_and_an_idle_tenant_is_told_how_to_start(self):
        self.sign_in(f"jobs/vision/{self.scene.train}", "reader", "vision")
        expect(self.page.get_by_role("heading", level=1)).to_have_text("train")
        expect(self.page.get_by_role("main").get_by_role("button")).to_have_count(0)
        self.sign_in("jobs", "member", "idle")
        expect(self.page.get_by_role("main")).to_contain_text("No jobs yet")

    def test_a_coordinator_that_hangs_is_not_passed_off_as_live(self):
        self.sign_in()
        status = self.page.get_by_role("status")
        expect(self.node("node-1")).to_be_visible()
        processes = json.loads((self.cluster.folder / "processes.json").read_text())
        first = next(process for process in processes if process["role"] == "coordinator")
        os.kill(first["pid"], signal.SIGSTOP)
        try:
            expect(status).to_have_text("Offline")
            expect(self.page.get_by_role("alert")).to_contain_text("What you see is from")
            expect(self.node("node-1")).to_be_visible()

            other = self.page.context.new_page()
            other.goto(f"{self.cluster.urls[1]}/#token={self.cluster.token('second', 'observer')}")
            expect(other.get_by_role("listitem").filter(has_text=first["name"])).to_contain_text(
                "Unreachable"
            )
        finally:
            os.kill(first["pid"], signal.SIGCONT)
        expect(status).to_have_text("Live")
        expect(self.page.get_by_role("alert")).to_be_empty()
