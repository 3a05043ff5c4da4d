import pytest

from collector.base.errors import ConfigError
from collector.base.textfile import read_text

TEXT = "tea\ncafé 😀\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_encodings_marks_and_line_endings_read_alike(tmp_path, encoding, mark, ending):
    path = tmp_path / "file"
    path.write_bytes((mark + TEXT.replace("\n", ending)).encode(encoding))
    assert read_text(path, 1024) == TEXT


@pytest.mark.parametrize(
    ("data", "line"),
    [
        (b"\xe9", 1),
        (b"a\r\nb\rc\ncaf\xe9\n", 4),
        (b"\xef\xbb\xbfa\n\n\xe9\n", 3),
        ("\u010a\r\nb".encode("utf-16")[:-1], 2),
        ("\ufeffa\n\ud83d\n".encode("utf-16-be", "surrogatepass"), 2),
    ],
)
def test_bytes_that_are_not_text_are_refused_with_their_line(tmp_path, data, line):
    path = tmp_path / "file"
    path.write_bytes(data)
    with pytest.raises(ConfigError) as caught:
        read_text(path, 1024)
    assert str(caught.value) == f"{path}:{line}: is not valid UTF-8 or UTF-16 text; save the file as UTF-8"


def test_a_file_may_reach_the_limit_but_not_pass_it(tmp_path):
    path = tmp_path / "file"
    path.write_text("a" * 1024)
    assert read_text(path, 1024) == "a" * 1024
    path.write_text("a" * 1025)
    with pytest.raises(ConfigError, match="file: the file is over the limit of 1 KiB"):
        read_text(path, 1024)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match="absent: cannot be read: No such file"):
        read_text(tmp_path / "absent", 1024)
