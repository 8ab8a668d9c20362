"""Deflate: joined chunks and spliced streams must inflate to the intended bytes."""

import random
import sys
import zipfile
import zlib
from pathlib import Path

import deflate
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from isal import isal_zlib
from zlib_ng import zlib_ng

from wheelsmith import InvalidWheelError
from wheelsmith.blob import CHUNK, DiskFile, Edited, Rope
from wheelsmith.run import Run
from wheelsmith.zip import entry, inflate, second_pass
from wheelsmith.zip.deflate import compress_chunk
from wheelsmith.zip.packer import Packer
from wheelsmith.zip.reader import read_entries
from wheelsmith.zip.splice import Fresh, find_cuts, known_pieces, make_recipe
from wheelsmith.zip.writer import Header, ZipWriter

# Window bits that ask for deflate data with no zlib header.
RAW = -15
WINDOW_SIZE = 32768
# The start of 1980, as a zip's date and time.
DOS_EPOCH = 0x21 << 16
COMPRESSORS = {
    **{f"zlib-{level}": lambda data, level=level: zlib.compress(data, level, RAW) for level in range(10)},
    **{f"isal-{level}": lambda data, level=level: isal_zlib.compress(data, level, RAW) for level in range(4)},
    **{f"zlib-ng-{level}": lambda data, level=level: zlib_ng.compress(data, level, RAW) for level in (1, 6, 9)},
    "libdeflate": lambda data: bytes(deflate.deflate_compress(data, 6)),
    "stored": None,
}


def content(seed, size):
    """Noise, runs and far-reaching repeats, so that blocks of every type refer back across any edit."""
    rng = random.Random(seed)
    data = bytearray(b"start")
    while len(data) < size:
        kind = rng.random()
        start = max(0, len(data) - rng.randrange(1, WINDOW_SIZE))
        if kind < 0.5:
            data += rng.randbytes(rng.randrange(400))
        elif kind < 0.98:
            data += data[start : start + 300]
        else:
            data += bytes(5000)
    return bytes(data[:size])


def member_with(data, compress):
    """Write `in.zip` with one member, stored if `compress` is None, and return that member."""
    packed = compress(data) if compress else data
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with Path("in.zip").open("wb") as file:
        writer = ZipWriter(file)
        writer.begin(Header("x", 0, DOS_EPOCH, method, zlib.crc32(data), len(data)), len(packed))
        writer.write(packed)
        writer.finish()
    return read_entries(DiskFile(Path("in.zip")))[0]


def spliced(blob):
    """Pack the blob into `out.zip`. Return what zipfile reads back, and the recipe that was followed."""
    Path("out.zip").write_bytes(b"")
    with Run(2) as workers, Packer(Path("out.zip"), None, {}, workers) as packer:
        recipe = make_recipe(blob, workers)
        packer.compress("x", 0, DOS_EPOCH, blob, recipe)
        packer.finish()
    with zipfile.ZipFile("out.zip") as archive:
        return archive.read("x"), recipe


def joined(data, parts):
    """The bytes that `parts` describe: each is new bytes, or a range of `data`."""
    return b"".join(data[part.start : part.stop] if isinstance(part, range) else part for part in parts)


def fresh_bytes(recipe):
    """How many bytes the recipe compresses anew."""
    return sum(piece.end - piece.start for piece in recipe.pieces if isinstance(piece, Fresh))


# New bytes, or a range given as two fractions of the content.
PARTS = st.lists(st.binary(min_size=1, max_size=80) | st.tuples(st.floats(0, 1), st.floats(0, 1)), max_size=4)


def scaled(part, size):
    """One of `PARTS`, with its fractions turned into a range of content of this size."""
    if isinstance(part, bytes):
        return part
    return range(int(min(part) * size), int(max(part) * size))


@pytest.mark.parametrize("name", COMPRESSORS)
@settings(max_examples=12)
@given(
    seed=st.integers(0, 99),
    size=st.sampled_from([1, 40_000, 700_000, 1_500_000]),
    edits=st.lists(PARTS, min_size=1, max_size=2),
    is_verified=st.booleans(),
)
def test_a_spliced_member_inflates_to_the_intended_bytes(name, seed, size, edits, is_verified):
    expected = content(seed, size)
    blob = member_with(expected, COMPRESSORS[name])
    blob.is_verified = is_verified
    for edit in edits:
        parts = [scaled(part, blob.size) for part in edit]
        blob = Edited(blob, parts)
        expected = joined(expected, parts)
    result, _ = spliced(blob)
    assert result == expected


def test_a_small_edit_keeps_nearly_all_compressed_bytes():
    data = content(1, 12_000_000)
    parts = [range(6_000_000), b"new", range(6_000_003, len(data)), b"end"]
    result, recipe = spliced(Edited(member_with(data, COMPRESSORS["zlib-6"]), parts))
    assert result == data[:6_000_000] + b"new" + data[6_000_003:] + b"end"
    assert fresh_bytes(recipe) < len(data) / 5


def test_bytes_that_only_move_stay_compressed():
    data = content(1, 12_000_000)
    parts = [range(3_000_000), range(5_000_000, len(data))]
    result, recipe = spliced(Edited(member_with(data, COMPRESSORS["zlib-6"]), parts))
    assert result == joined(data, parts)
    assert fresh_bytes(recipe) < len(data) / 5


def test_damage_in_dropped_bytes_is_found():
    member = member_with(content(1, 3_000_000), COMPRESSORS["zlib-6"])
    member.crc ^= 1
    with pytest.raises(InvalidWheelError, match="CRC"):
        spliced(Edited(member, [range(100)]))


@given(writes=st.lists(st.tuples(st.integers(0, 59), st.binary(min_size=1, max_size=40)), max_size=6))
def test_a_rope_is_overwritten_as_bytes_are(writes):
    data = bytes(range(100))
    rope = Rope([range(50), b"new", range(20, 70)])
    expected = bytearray(joined(data, rope.parts))
    for offset, new in writes:
        rope.overwrite(offset, new)
        expected[offset : offset + len(new)] = new
    assert joined(data, rope.parts) == expected
    assert joined(data, rope.between(30, 80)) == expected[30:80]


def test_without_block_boundaries_everything_is_deflated_afresh(monkeypatch):
    monkeypatch.setattr(inflate, "FINDS_BLOCKS", False)
    data = content(2, 2_500_000)
    result, recipe = spliced(Edited(member_with(data, COMPRESSORS["zlib-6"]), [range(5), b"new", range(8, len(data))]))
    assert result == data[:5] + b"new" + data[8:]
    assert recipe.pieces == (Fresh(0, len(data)),)


@given(
    chunks=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 90_000), st.booleans()), min_size=1, max_size=4),
    level=st.sampled_from([None, 0, 1, 6, 9]),
)
def test_chunks_join_into_one_stream(chunks, level):
    parts = [random.Random(seed).randbytes(size) if dense else content(seed, size) for seed, size, dense in chunks]
    packed = b"".join(compress_chunk(part, level, index == len(parts) - 1) for index, part in enumerate(parts))
    inflater = zlib.decompressobj(RAW)
    assert inflater.decompress(packed) == b"".join(parts)
    assert inflater.eof is True
    assert inflater.unused_data == b""


def in_chunks(data):
    """As wheelsmith deflates: blocks end exactly where checkpoints are left."""
    starts = range(0, len(data), CHUNK)
    return b"".join(compress_chunk(data[start : start + CHUNK], None, start == starts[-1]) for start in starts)


@pytest.mark.parametrize("compress", [in_chunks, COMPRESSORS["zlib-1"], COMPRESSORS["zlib-0"], COMPRESSORS["isal-1"]])
@pytest.mark.parametrize("size", [7 * CHUNK, 7 * CHUNK + 12345])
def test_a_recipe_depends_neither_on_checkpoints_nor_on_threads(monkeypatch, compress, size):
    monkeypatch.setattr(entry, "_CHECKPOINT_SPACING", 2 * CHUNK)
    monkeypatch.setattr(second_pass, "_CHUNKS_AHEAD", 1)
    data = content(4, size)
    member = member_with(data, compress)
    parts = [b"new", range(3, 2 * CHUNK + 5), b"more", range(4 * CHUNK - WINDOW_SIZE, size)]
    with Run(1) as alone:
        expected = make_recipe(Edited(member, parts), alone)
    assert len(member.checkpoints) == 3
    with Run(4) as together:
        assert make_recipe(Edited(member, parts), together) == expected
        assert known_pieces(Edited(member, parts)) is None
        member.checkpoints = ()
        find_cuts(member, together)
        assert known_pieces(Edited(member, parts)) == expected.pieces
        assert make_recipe(Edited(member, parts), together) == expected
    assert spliced(Edited(member, parts))[0] == joined(data, parts)


@pytest.mark.parametrize("finds_blocks", [True, False])
@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda data: zlib.compress(data, 1, RAW)[:-1], "ends early"),
        (lambda data: zlib.compress(data, 1, RAW)[:500_000], "ends early"),
        (lambda data: zlib.compress(data + b"more", 1, RAW), "does not hold"),
        (lambda data: zlib.compress(data[:-1], 1, RAW), "does not hold"),
        (lambda data: b"\xff" * 100_000, "invalid block type"),
    ],
)
def test_both_passes_refuse_a_damaged_stream(monkeypatch, finds_blocks, change, why):
    monkeypatch.setattr(inflate, "FINDS_BLOCKS", finds_blocks)
    monkeypatch.setattr(entry, "_CHECKPOINT_SPACING", CHUNK)
    member = member_with(content(5, 3 * CHUNK), change)
    with pytest.raises(InvalidWheelError, match=why):
        member.read_all()
    with pytest.raises(InvalidWheelError, match=why):
        spliced(Edited(member, [b"new", range(member.size)]))


@pytest.mark.parametrize("finds_blocks", [True, False])
@given(reads=st.lists(st.tuples(st.integers(0, 3_100_000), st.integers(0, 1_500_000)), max_size=6))
@settings(max_examples=15)
def test_a_compressed_member_reads_at_any_offset(monkeypatch, finds_blocks, reads):
    monkeypatch.setattr(inflate, "FINDS_BLOCKS", finds_blocks)
    monkeypatch.setattr(entry, "_CHECKPOINT_SPACING", 300_000)
    monkeypatch.setattr(entry, "_REMEMBERED_BYTES", 1_100_000)
    data = content(3, 3_000_000)
    with member_with(data, COMPRESSORS["zlib-1"]).open() as reader:
        for offset, size in reads:
            assert reader.read(offset, size) == data[offset : offset + size]


def test_an_inflater_is_freed_with_no_python_code_in_which_ctrl_c_could_be_lost():
    inflater, events = inflate.new_inflater(), []
    stream = inflater._stream
    assert stream.state
    sys.setprofile(lambda _frame, event, _argument: events.append(event))
    del inflater
    sys.setprofile(None)
    assert (stream.state, "call" in events) == (None, False)
