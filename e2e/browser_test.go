package e2e

import (
	"encoding/json"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// browse returns a page's document once Chromium has run its scripts. The name may end in a fragment.
func browse(t testing.TB, dir, name string) string {
	args := []string{
		"--headless", "--disable-gpu", "--disable-background-networking", "--user-data-dir=" + t.TempDir(),
		"--window-size=1200,800", "--virtual-time-budget=5000", "--dump-dom", "file://" + filepath.Join(dir, name),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it will not start as root otherwise
	}
	return testkit.Run(t, dir, testkit.Tool(t, "chromium", "chromium-browser", "google-chrome"), args...)
}

// A pageState is what the treemap showed after one step.
type pageState struct {
	Path, Areas            []string
	Total, Detail, Focused string
	Controls, Address      string
	Elements, TabStops     int
	// DetailFits says whether all of Detail is in sight.
	DetailFits bool
	// Scales holds the pixels for each byte of the areas that show a size, at either level.
	Scales []float64
}

// pageHands lets a script click and type as a user would, and note what the page then shows.
const pageHands = `
const seen = {}, all = selector => [...document.querySelectorAll(selector)], areas = () => all("#map > button");
const nameOf = area => area.getAttribute("aria-label")?.replace(/, [\d.]+ \w+$/, "");
const scaleOf = small => {
  const box = small.closest("span, button").getBoundingClientRect(), [number, unit] = small.textContent.split(" ");
  return box.width * box.height / (number * { B: 1, KiB: 2 ** 10, MiB: 2 ** 20 }[unit]);
};
const note = step => {
  const [detail] = all("#detail");
  seen[step] = {
    path: all("#path button").map(e => e.textContent), areas: areas().map(nameOf), total: all("#total")[0].textContent,
    detail: detail.textContent, detailFits: detail.scrollHeight <= detail.clientHeight, focused: nameOf(document.activeElement),
    controls: all("select, input").map(e => e.value).join(), address: location.hash, scales: all("#map small").map(scaleOf),
    elements: all("*").length, tabStops: areas().filter(e => e.tabIndex === 0).length,
  };
};
const under = area => {
  const box = area.getBoundingClientRect();
  return document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
};
const click = area => under(area).click();
const point = area => under(area).dispatchEvent(new MouseEvent("mouseover", { bubbles: true }));
const press = key => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const enter = (id, text) => {
  document.getElementById(id).value = text;
  document.getElementById(id).dispatchEvent(new Event(id === "view" ? "change" : "input"));
};
const back = () => new Promise(resolve => {
  addEventListener("popstate", resolve, { once: true });
  history.back();
});
`

// useTreemap runs steps on dir's page.html, opened at an address such as "#view=source", and returns their notes.
func useTreemap(t testing.TB, dir, address, steps string) (seen map[string]pageState) {
	script := "<script>" + pageHands + "onload = () => setTimeout(async () => {" + steps + "; document.title = JSON.stringify(seen); });</script>"
	testkit.WriteFile(t, filepath.Join(dir, "used.html"), append(testkit.ReadFile(t, filepath.Join(dir, "page.html")), script...))
	title := regexp.MustCompile(`<title>(.*?)</title>`).FindStringSubmatch(browse(t, dir, "used.html"+address))[1]
	if err := json.Unmarshal([]byte(html.UnescapeString(title)), &seen); err != nil {
		t.Fatalf("the steps did not finish, and the title is %q: %v", title, err)
	}
	return seen
}
