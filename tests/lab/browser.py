"""A browser on a web dashboard."""

from lab.chromium import start_chromium
from lab.cluster import eventually


def start_dashboard(cluster, *args):
    """Gives the process, with its `url`."""
    process = cluster.spawn("dashboard", *args, "--web")
    eventually(lambda: "?token=" in process.log.read_text() or process.poll() is not None, 120)
    assert process.poll() is None, process.log.read_text()
    process.url = process.log.read_text().split()[-1]
    return process


class Browser:
    def __init__(self) -> None:
        self.driver = start_chromium()
        self.resize(1280, 900)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, url, showing):
        self.driver.get(url)
        return self.await_text(showing)

    def evaluate(self, expression, *args):
        return self.driver.execute_script(f"return {expression}", *args)

    def text(self, selector="body"):
        return self.evaluate("document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def await_text(self, part, selector="body"):
        try:
            return eventually(lambda: part in (text := self.text(selector)) and text)
        except AssertionError:
            raise AssertionError(f"{part!r} is not in {self.text(selector)!r}") from None

    def figure(self, label):
        return self.evaluate(
            "[...document.querySelectorAll('.figure')]"
            ".find((each) => each.firstChild.innerText === arguments[0])?.children[1].innerText",
            label,
        )

    def rows(self, title):
        """Those of a table, by its headings."""
        headings, *rows = self.evaluate(
            "[...document.querySelectorAll(arguments[0])]"
            ".map((row) => [...row.cells].map((cell) => cell.textContent))",
            f"[aria-label='{title}'] tr",
        ) or [[]]
        return [dict(zip(headings, row, strict=True)) for row in rows]

    def click(self, text):
        self.driver.find_element("xpath", f"//main//span[.='{text}'] | //a[.='{text}']").click()

    def hover(self, selector):
        """Gives the tooltip for the middle of an element."""
        from selenium.webdriver import ActionChains

        element = self.driver.find_element("css selector", selector)
        ActionChains(self.driver, duration=0).move_to_element(element).perform()
        return eventually(lambda: self.evaluate("!tip.hidden && tip.innerText"))

    def errors(self):
        """What scripts have thrown or the page's policy has blocked, since the last call."""
        return [each for each in self.driver.get_log("browser") if each["source"] != "network"]

    def close(self) -> None:
        self.driver.quit()
