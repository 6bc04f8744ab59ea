"""Commands on standard input."""

import pytest
from client_support import dry_run_requests
from mock_daemon import Refusal

THREE = "bdev_malloc_create 1 512\nbdev_null_delete gone\nlog_get_level\n"


@pytest.fixture
def mock(mock):
    mock.results = {
        "bdev_malloc_create": "Malloc0",
        "bdev_null_delete": Refusal(-19, "No such device"),
        "log_get_level": "INFO",
    }
    return mock


def test_lines_share_a_connection_and_may_come_from_windows(cli, mock):
    script = "\ufeffbdev_malloc_create 1 512\r\n\r\n  # it's a comment\r\nlog_get_level"
    assert cli("", script) == (0, 'Malloc0\n"INFO"\n', "")
    assert len(mock.streams) == 1


def test_words_are_split_as_a_shell_would(cli, mock):
    assert cli("", "bdev_aio_create /srv/a#1 '#my disk' # isn't sent")[0] == 0
    assert mock.calls[0][1] == {"filename": "/srv/a#1", "name": "#my disk"}


def test_first_failure_stops_the_script(cli, mock):
    status, out, _ = cli("", THREE)
    assert status == 1 and "bdev_null_delete gone <<<" in out
    assert mock.methods == ["bdev_malloc_create", "bdev_null_delete"]


@pytest.mark.parametrize("mode", ["", "-b"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("log_get_levle", 'there is no command "log_get_levle"'),
        ("bdev_null_delete 'open", "no closing quotation"),
        ("bdev_null_delete", "the following arguments are required: name"),
    ],
)
def test_mistake_names_its_line(cli, mock, mode, line, message):
    status, _, err = cli(mode, f"log_get_level\n\n{line}\nlog_get_level\n")
    assert status == 2 and f"<stdin>:3: {message}" in err
    assert len(mock.calls) == (0 if mode else 1)


def test_options_on_a_line_last_for_that_line(cli, mock, start_mock):
    other = start_mock("other.sock")
    script = f"-s {other.path} log_get_level\n--dry-run bdev_get_bdevs\nspdk_get_version\n"
    assert cli("", script)[0] == 0
    assert (other.methods, mock.methods) == (["log_get_level"], ["spdk_get_version"])


def test_dry_run_covers_every_line(cli, mock):
    assert len(dry_run_requests(cli("--dry-run", THREE)[1])) == 3
    assert [len(batch) for batch in dry_run_requests(cli("-b --dry-run", THREE)[1])] == [3]
    assert mock.calls == []


def test_load_config_does_not_swallow_the_script(cli):
    status, _, err = cli("", "load_config\nlog_get_level\n")
    assert status == 2 and "name the configuration with -j" in err


def test_batch_is_one_message_and_shows_every_outcome(cli, mock):
    status, out, _ = cli("-b", THREE)
    assert (status, len(mock.messages)) == (1, 1)
    assert out.startswith("Malloc0\n") and '"code": -19' in out and out.endswith('"INFO"\n')


def test_server_gives_each_line_a_status_and_a_connection(cli, start_mock):
    mock = start_mock("other.sock")
    mock.results["bdev_null_delete"] = Refusal(-19, "No such device")
    status, out, _ = cli(f"-s {mock.path} --server", f"nonsense\nlog_get_level -h\n{THREE}")
    statuses = [line[-1] for line in out.splitlines() if line.startswith("**STATUS=")]
    assert (status, "".join(statuses), len(mock.streams)) == (0, "10010", 3)
