"""The first page, and the time slider."""

import re

from playwright.sync_api import expect
from scene import PageTest


class Cluster(PageTest):
    def test_the_map_shows_whole_cards_fractions_and_slices_by_tenant(self):
        self.sign_in()
        expect(self.page.locator(".region h3")).to_contain_text(["east", "north", "west"])
        expect(self.panel("Map")).to_contain_text("Simulated hardware")
        east = self.node("node-1")
        expect(east).to_have_accessible_name(
            "node-1, Ready, simulated, 2.75 of 4 GPUs allocated to vision"
        )
        expect(east.locator(".whole")).to_have_text("train")
        height = {
            kind: east.locator(f".{kind}").bounding_box()["height"]
            for kind in ("whole", "fraction", "slice")
        }
        self.assertAlmostEqual(height["fraction"], height["whole"] / 4, delta=1)
        self.assertAlmostEqual(height["slice"], height["whole"] / 2, delta=1)

        look = (
            "(it) => [getComputedStyle(it).backgroundColor, getComputedStyle(it).backgroundImage]"
        )
        ours, theirs = (
            self.node(name).locator(".whole").evaluate(look) for name in ("node-1", "node-2")
        )
        self.assertTrue(
            ours[0] != theirs[0] and ours[1] != theirs[1], "both colour and shape differ"
        )

        self.page.get_by_role("button", name="rival", exact=True).click()
        expect(east.locator(".faded")).to_have_count(3)
        expect(self.node("node-2").locator(".faded")).to_have_count(0)
        self.page.get_by_role("searchbox").fill("SECRET")
        expect(self.page.locator(".node b")).to_have_text(["node-2"])

    def test_many_nodes_are_drawn_small_until_a_search_narrows_them(self):
        def multiply(route):
            overview = route.fetch().json()
            nodes = overview["nodes"]
            nodes += [{**it, "name": f"copy-{n}-{it['name']}"} for n in range(20) for it in nodes]
            route.fulfill(json=overview)

        self.page.route("**/v1/overview?*", multiply)
        self.sign_in()
        expect(self.page.locator(".compact .node")).to_have_count(63)
        cards = self.node("node-2").locator(".whole")
        self.assertEqual([card.bounding_box()["height"] for card in cards.all()], [10] * 4)
        self.page.get_by_role("searchbox").fill("copy-7-node-2")
        expect(self.page.locator(".node .whole")).to_have_text(["secret-model"])
        self.page.unroute_all(behavior="ignoreErrors")

    def test_the_queue_the_shares_and_the_coordinators(self):
        self.sign_in()
        reason = self.cluster.json("status", "huge", "--tenant", "vision")["reason"]
        expect(self.panel("Queue").get_by_role("listitem").first).to_contain_text(reason)
        vision = self.panel("Tenants").get_by_role("listitem").filter(has_text="vision")
        expect(vision).to_contain_text("1 guaranteed · 1.75 borrowed · limit 64")
        members = self.panel("Coordinators").get_by_role("listitem")
        expect(members).to_have_count(3)
        expect(members.filter(has_text="Leader")).to_have_count(1)

    def test_the_map_follows_the_cluster_and_keeps_the_focus(self):
        self.sign_in()
        north = self.node("node-3")
        north.focus()
        self.submit(name="newcomer", gpus=2, placement={"regions": ["north"]})
        expect(north).to_contain_text("newcomer")
        self.cluster.ask("gpu", "quarantine", "node-3", "3", "--reason", "runs hot")
        self.addCleanup(self.cluster.ask, "gpu", "release", "node-3", "3")
        expect(north.locator(".quarantined")).to_have_attribute("title", "Quarantined: runs hot")
        expect(north).to_be_focused()

    def test_the_keyboard_alone_reaches_a_job_through_the_map(self):
        self.sign_in()
        self.tab_to(self.node("node-1"))
        self.press("ArrowDown")
        expect(self.node("node-3")).to_be_focused()
        self.press("End", "Enter")
        expect(self.page.get_by_role("dialog", name="node-2")).to_contain_text("secret-model")
        self.press("Escape")
        expect(self.node("node-2")).to_be_focused()
        self.press("Home", "Enter")
        self.tab_to(self.page.get_by_role("dialog").get_by_role("link", name="serve"))
        self.press("Enter")
        expect(self.page.get_by_role("heading", level=1)).to_have_text("serve")
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def test_the_slider_replays_and_returns(self):
        self.sign_in()
        slider, status = self.page.get_by_role("slider"), self.page.get_by_role("status")
        expect(slider).to_be_enabled()
        self.tab_to(slider)
        self.press("Home")
        expect(status).to_have_text("Replay")
        expect(self.panel("Queue")).to_contain_text("Nothing is waiting")
        expect(self.page.locator(".node .claim")).to_have_count(0)
        self.press("End")
        expect(status).to_have_text("Live")
        expect(self.node("node-1")).to_contain_text("train")

        # One event submits the first job, and the next places it.
        self.go(f"?at={self.scene.empty}")
        expect(self.page.locator(".caption")).to_contain_text(f"Event {self.scene.empty}")
        self.page.get_by_role("button", name="Next event").click()
        expect(self.panel("Queue")).to_contain_text("train")
        self.page.get_by_role("button", name="Next event").click()
        expect(self.page.locator(".node .claim")).to_have_text(["train"])
        self.page.get_by_role("link", name="Jobs", exact=True).click()
        expect(self.page.locator("tbody .name")).to_have_text(["train"])
        self.page.get_by_role("button", name="Play").click()
        expect(self.page.locator("tbody")).to_contain_text("secret-model")
        self.go(f"jobs/rival/{self.scene.secret}?at={self.scene.empty}")
        expect(self.page.get_by_role("main")).to_contain_text("There is no job")
        self.page.get_by_role("button", name="Go live").click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text("secret-model")
        expect(self.page).not_to_have_url(re.compile("at="))

    def test_every_page_fits_a_phone_in_both_themes(self):
        self.page.set_viewport_size({"width": 360, "height": 740})
        self.page.emulate_media(color_scheme="dark")
        self.sign_in()
        for path, ready in [
            ("", ".node"),
            ("jobs", "tbody"),
            (f"jobs/vision/{self.scene.train}", ".spell"),
        ]:
            self.go(path)
            self.page.locator(ready).first.wait_for()
            self.assertEqual(
                self.page.evaluate("() => document.documentElement.scrollWidth"), 360, path
            )
        expect(self.page.locator("body")).to_have_css("background-color", "rgb(16, 18, 22)")
        self.page.get_by_role("button", name="Switch between light and dark").click()
        self.page.reload()
        expect(self.page.locator("body")).to_have_css("background-color", "rgb(246, 245, 242)")
