"""The benchmark's statistics, and how they reach docs/performance.md."""

import itertools
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench import driver, markdown, method, page, plot, profile, speed_report, tools, workloads
from bench.devices import RAM
from bench.meter import Run, Usage
from bench.rig import BenchError, take_turns
from bench.spread import Spread, paired_ratio, spread_of

PAGE = """before
<!-- bench:a -->
old a
<!-- /bench:a -->
between
<!-- bench:ab -->
old ab
<!-- /bench:ab -->
"""
ROW = workloads.Row(RAM, "read", "", aim=2.0)


def runs(iops: float, generator_busy: float = 0.5) -> list[Run]:
    figures = {"ios": iops, "iops": iops, "stream_iops": 0, "busy": generator_busy}
    return [Run(figures, Usage(elapsed=1, cpu=1, busy=0.5))]


def cells(text: str) -> list[list[str]]:
    lines = [line for line in text.splitlines() if ROW.name in line]
    return [[cell.strip() for cell in line.split("|")[2:-1]] for line in lines]


def test_a_spread_is_the_quartiles_and_ignores_an_outlier() -> None:
    assert spread_of([3, 1000, 1, 4, 2]) == Spread(2, 3, 4)
    assert spread_of([7]) == Spread(7, 7, 7)


def test_ratios_are_taken_within_each_round() -> None:
    # The ratio of the medians would be 4.
    assert paired_ratio([20, 40, 90], [10, 5, 45]).median == 2


def test_lower_latency_gives_a_ratio_above_one() -> None:
    assert paired_ratio([10], [15], lower_is_better=True).median == 1.5


def test_unpaired_rounds_are_refused() -> None:
    with pytest.raises(ValueError, match="shorter"):
        paired_ratio([1, 2], [1])


def test_the_sides_take_turns_to_go_first() -> None:
    clock = itertools.count()
    assert take_turns("ab", 3, lambda _: next(clock)) == [[0, 3, 4], [1, 2, 5]]


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0"), (0.01234, "0.012"), (1.5, "1.50"), (99.96, "100"), (1234567, "1,230,000")],
)
def test_figures_have_three_digits(value: float, text: str) -> None:
    assert markdown.number(value) == text


def test_a_row_shows_a_missed_aim_and_a_saturated_generator() -> None:
    rounds = {"A": runs(500_000, generator_busy=0.95), "B": runs(400_000)}
    assert cells(speed_report.report("key", ["A", "B"], {ROW: rounds}).text) == [
        ["500,000 IOPS †", "400,000 IOPS", "1.25 (1.25 to 1.25)", "2.0: **missed**"],
        ["1.00 / 1.25", "1.25 (1.25 to 1.25)", "100 / 100", "95 / 50"],
    ]


def test_a_peer_that_was_left_out_gets_no_figure_or_verdict() -> None:
    block = speed_report.report("key", ["A", "B"], {ROW: {"A": runs(1000)}})
    assert cells(block.text)[0] == ["1,000 IOPS", "-", "-", "-"]


def test_a_load_tool_is_judged_only_beside_its_rival() -> None:
    row = tools.Row(RAM, "read", "", "rival", aim=1.3)
    assert tools.cells(row, [[120, 250], [100, 200]])[1:] == [
        *("185 IOPS", "rival", "150 IOPS"),
        *("1.23 (1.21 to 1.24)", "1.3: **missed**"),
    ]
    assert tools.cells(row, [[130], [100]])[-1] == "1.3: met"
    assert tools.cells(row, [[130]])[1:] == ["130 IOPS", "rival", "-", "-", "-"]


def test_the_total_is_found_in_a_peer_tools_output() -> None:
    output = """app.c: 993:spdk_app_start: *NOTICE*: Total cores available: 1
\t Malloc0   :       1.00 667038.63    2605.62
 Total        :           1334077.26    5211.24       0.00
"""
    assert tools.peer_iops(output) == 1334077.26
    with pytest.raises(BenchError, match="no total"):
        tools.peer_iops(output.splitlines()[0])


def test_the_peers_tools_are_found_in_its_build(tmp_path: Path) -> None:
    daemon, beside, example = (tmp_path / name for name in ("bin/tgt", "bin/a", "examples/b"))
    for path in (daemon, beside, example):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    assert [tools.find_peer_program(daemon, name) for name in "abc"] == [beside, example, None]


def test_the_drivers_aim_is_judged_by_the_median() -> None:
    assert "149 ns (140 to 160) | under 150 ns: met" in driver.table(Spread(140, 149, 160))
    assert "**missed**" in driver.table(Spread(140, 150, 160))


def test_a_profile_counts_functions_whatever_their_suffixes() -> None:
    script = """ ffffffff81000010 _copy_to_iter ([kernel.kallsyms])
     55d0c0a01000 submit.lto_priv.0 (/opt/my (old) build/basaltd)
     55d0c0a01010 submit.isra.0 (/opt/my (old) build/basaltd)
     55d0c0a01020 submit (/opt/my (old) build/basaltd)
"""
    assert profile.parse(script) == profile.Profile(25, [("submit", 75), ("_copy_to_iter", 25)])


def test_a_plot_is_xml_whose_bars_are_to_scale() -> None:
    bars = [plot.Bar("a < b", Spread(1, 1, 1)), plot.Bar("c & d", Spread(2, 3, 4), aim=5)]
    _, short, long = ElementTree.fromstring(plot.bar_chart("title", bars)).findall("{*}rect")
    assert float(long.attrib["width"]) == 3 * float(short.attrib["width"])


def test_only_the_named_block_is_rewritten() -> None:
    once = page.replace_between_markers(PAGE, "a", r"new \1")
    assert once == PAGE.replace("old a\n", "\nnew \\1\n\n")
    assert page.replace_between_markers(once, "a", r"new \1") == once


@pytest.mark.parametrize(
    "text", ["", "<!-- bench:a -->", "<!-- /bench:a --><!-- bench:a -->", PAGE + PAGE]
)
def test_damaged_markers_are_refused(text: str) -> None:
    with pytest.raises(BenchError, match="bench:a"):
        page.replace_between_markers(text, "a", "new")


def test_a_plot_is_written_where_the_page_links_to_it(tmp_path: Path) -> None:
    path = tmp_path / "speed.md"
    path.write_text(PAGE)
    page.write(page.Block("a", "table", "<svg/>"), "caption", path)
    assert "(speed/a.svg)\n\ntable\n\ncaption\n" in path.read_text()
    assert (tmp_path / "speed" / "a.svg").read_text() == "<svg/>"


def test_the_page_has_markers_for_every_section() -> None:
    for key in [*method.SECTION_KEYS, "method"]:
        page.replace_between_markers(page.PAGE.read_text("utf-8"), key, "")


def test_the_name_of_a_section_chooses_it_alone_and_other_text_any_row() -> None:
    assert method.is_wanted("iSCSI", "iscsi", "4 KiB read")
    assert not method.is_wanted("iscsi", "limits", "iSCSI logins")
    assert method.is_wanted("iscsi log", "limits", "iSCSI logins")
    assert not method.is_wanted("iscsi log", "iscsi", "4 KiB read")
