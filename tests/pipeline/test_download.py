import hashlib

import pytest

import ssol
from pipeline.download import fetch, mirrored


@pytest.fixture
def get(publisher, bare_file, tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)

    def get(*answers, timeout=60):
        publisher.answers["/traffic/traffic.txt.gz"] = list(answers)
        address, sha256 = f"{publisher.url}/traffic/traffic.txt.gz", hashlib.sha256(bare_file).hexdigest()
        return fetch(address, sha256, tmp_path / "out", attempts=3, timeout=timeout)

    return get


def test_a_good_file_arrives_whole(get, bare_file):
    assert get(bare_file).read_bytes() == bare_file


def test_passing_faults_are_retried(get, bare_file, publisher):
    assert get(503, lambda handler: handler.send(bare_file[:99], len(bare_file)), bare_file).read_bytes() == bare_file
    assert len(publisher.asked) == 3


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (404, "404 Client Error"),
        (500, "500 Server Error"),
        (b"<html>Sign in</html>", hashlib.sha256(b"<html>Sign in</html>").hexdigest()),
        (lambda handler: handler.send(b"x" * 10, 5000), "10 bytes read, 4990 more expected"),
        (lambda handler: handler.send(b"x" * 10, None), hashlib.sha256(b"x" * 10).hexdigest()),
    ],
    ids=["absent", "broken", "wrong", "truncated", "truncated with no length"],
)
def test_a_failure_names_address_checksum_and_mirror(get, publisher, bare_file, tmp_path, answer, cause):
    with pytest.raises(ssol.DataError) as failure:
        get(answer)
    for fact in (cause, publisher.url, hashlib.sha256(bare_file).hexdigest(), "SSOL_DATA_MIRROR"):
        assert fact in str(failure.value)
    assert len(publisher.asked) == 3
    assert not list((tmp_path / "out").iterdir())


def test_a_silent_server_times_out(get):
    with pytest.raises(ssol.DataError, match="timed out"):
        get(lambda handler: handler.server.closing.wait(60), timeout=0.05)


def test_an_earlier_file_gives_way_only_to_the_right_one(get, bare_file):
    kept = get(bare_file)
    kept.write_bytes(b"an earlier edition")
    with pytest.raises(ssol.DataError):
        get(b"wrong")
    assert kept.read_bytes() == b"an earlier edition"
    assert get(bare_file).read_bytes() == bare_file


def test_a_mirror_may_be_a_url(get, publisher, bare_file, monkeypatch):
    monkeypatch.setenv("SSOL_DATA_MIRROR", f"{publisher.url}/mirror/")
    publisher.answers["/mirror/traffic.txt.gz"] = [bare_file]
    assert get(404).read_bytes() == bare_file
    assert publisher.asked == ["/mirror/traffic.txt.gz"]


def test_a_mirror_may_be_a_file_url(get, bare_file, tmp_path, monkeypatch):
    (mirror := tmp_path / "my mirror #1").mkdir()
    (mirror / "traffic.txt.gz").write_bytes(bare_file)
    monkeypatch.setenv("SSOL_DATA_MIRROR", mirror.as_uri())
    assert get(404).read_bytes() == bare_file


def test_a_mirror_folder_is_checked_and_never_passed_over(get, publisher, bare_file, tmp_path, monkeypatch):
    (mirror := tmp_path / "my mirror #1").mkdir()
    monkeypatch.setenv("SSOL_DATA_MIRROR", str(mirror))
    with pytest.raises(ssol.DataError, match=r"No such file.*SSOL_DATA_MIRROR=.*my mirror"):
        get(bare_file)
    (mirror / "traffic.txt.gz").write_bytes(bare_file[:-1])
    with pytest.raises(ssol.DataError, match="does not match"):
        get(bare_file)
    (mirror / "traffic.txt.gz").write_bytes(bare_file)
    assert get(404).read_bytes() == bare_file
    assert not publisher.asked


def test_a_file_on_the_disk_needs_no_mirror():
    assert mirrored("tables/mine.csv", "/mirror") == "tables/mine.csv"
