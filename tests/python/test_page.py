"""`attile ir --html`, in a real browser."""

import html
import json
import shutil
import subprocess

import pytest

BROWSER = next(filter(None, map(shutil.which, ("google-chrome", "chromium"))), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="neither chromium nor google-chrome is on PATH")

HOSTILE = (
    "</script><script>window.injected = 1</script><!-- <img src=x> &amp; \"' \\ LISTING \u2028 é"
)
SOURCE = f"""from attile.kernels.attention import attend
# {HOSTILE}
@kernel
def mine(q, k, v):
    return attend(q, k, v,
        score=lambda s, b, h, i, j: tanh(s))
"""

# Acts as a user does, and reports what is on the screen.
USER = """<script>
const all = (root, selector) => [...root.querySelectorAll(selector)];
const panes = () => Object.fromEntries(all(document, "section").map(section => {
  const box = section.getBoundingClientRect();
  const isInView = row => box.top < row.getBoundingClientRect().top
      && row.getBoundingClientRect().top < box.bottom;
  const texts = selector => all(section, selector).filter(isInView).map(row => row.textContent);
  return [section.querySelector("h2").textContent, {
    lines: texts(".line"), marked: texts(".marked, .inlined"),
    problem: section.querySelector(".problem")?.textContent,
  }];
}));
const click = (where, text) =>
    all(document, where + " .line").find(row => row.textContent.includes(text)).click();
const seen = {start: panes()};
click("#source", "tanh(s)");
seen.ownLine = panes();
click("#source", "online_softmax(");
click("#source", "mma(queries");
seen.libraryLine = panes();
click("#source", "tanh(s)");
click("#stages", "tanh");
seen.stageLine = panes();
seen.rows = all(document, ".line").length;
seen.injected = "injected" in window || all(document, "img").length > 0;
document.body.replaceChildren("SEEN" + JSON.stringify(seen) + "SEEN");
</script>"""


def use(page, profile):
    page.write_text(page.read_text() + USER)
    offline = "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"
    flags = "--headless", "--no-sandbox", "--window-size=1600,1200", f"--user-data-dir={profile}"
    dom = subprocess.run(
        [BROWSER, *flags, *offline, "--dump-dom", page.as_uri()],
        capture_output=True,
        check=True,
        timeout=120,
    ).stdout.decode()
    return json.loads(html.unescape(dom.split("SEEN")[1]))


def test_clicks_mark_and_show_lines_and_text_stays_text(cli, tmp_path):
    folder = tmp_path / "<!--<script>\"'<"
    folder.mkdir()
    source, page = folder / "script>&lt;.attile", tmp_path / "page.html"
    source.write_text(SOURCE)
    shapes = (f"{name}=bf16[1,512,2,64]" for name in "qkv")
    cli("ir", source, *shapes, "--arch=sm_90a", "--html", page)
    seen = use(page, tmp_path / "profile")

    own, library, *stages = seen["start"]
    assert (own, stages) == (str(source), ["tile", "fused", "warp", "llvm", "ptx", "sass"])
    assert seen["start"][own]["lines"] == SOURCE.rstrip().split("\n")
    assert not seen["injected"]
    assert not any(pane["marked"] for pane in seen["start"].values())

    if problem := seen["start"]["sass"].get("problem"):
        assert "SASS needs" in problem
        stages.remove("sass")
    for stage in stages:
        assert seen["ownLine"][stage]["marked"], stage
        assert seen["libraryLine"][stage]["marked"], stage
    assert all("tanh" in line for line in seen["ownLine"]["tile"]["marked"])
    assert any("tile.mma" in line for line in seen["libraryLine"]["tile"]["marked"])
    assert not any("mma" in line for line in seen["ownLine"]["ptx"]["marked"])
    assert any("tanh(s)" in line for line in seen["stageLine"][own]["marked"])
    assert any("score(s, b" in line for line in seen["stageLine"][library]["marked"])
    # Only what is in view is in the document.
    assert seen["rows"] < 1000
