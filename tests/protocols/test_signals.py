import h5py
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from bearingbench.protocols.errors import UserError
from bearingbench.protocols.signals import open_signal, resample

# Values that every format holds exactly.
X, Y = np.random.default_rng(0).integers(-127, 128, (2, 300)) / 128
TIME = np.arange(300) / 1000


def mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.atleast_2d(value)
        file["note"] = np.arange(40, dtype=np.uint16)[:, None] % 3
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def tdms(path, **channels):
    with TdmsWriter(path) as writer:
        writer.write_segment(
            [ChannelObject("rig", name, x, {"wf_increment": 1 / 25_600}) for name, x in channels.items()]
        )


# Each writes X and Y, beside a clock where the format allows: its writer, channel names and rate.
FORMATS = {
    "v5.mat": (lambda p: savemat(p, {"t": TIME, "x": X, "y": Y, "fs": 1000, "note": "a" * 40}), "x y", None),
    "struct.mat": (lambda p: savemat(p, {"run": {"data": np.c_[TIME, X, Y]}}), "run.data:2 run.data:3", None),
    "v73.mat": (lambda p: mat73(p, clock=TIME, x=X, y=Y, fs=1000), "x y", None),
    "columns.npy": (lambda p: np.save(p, np.c_[TIME, X, Y]), "2 3", None),
    "rows.npy": (lambda p: np.save(p, np.array([X, Y], dtype=">f4")), "1 2", None),
    "stereo.WAV": (lambda p: soundfile.write(p, np.c_[X, Y], 44_100, "FLOAT"), "1 2", 44_100),
    "logger.tdms": (lambda p: tdms(p, Time=TIME, x=X, y=Y), "x y", 25_600),
    "savetxt.txt": (lambda p: np.savetxt(p, np.c_[TIME, X, Y], header="time x y"), "x y", None),
    "bare.csv": (lambda p: np.savetxt(p, np.c_[np.arange(300), X, Y], delimiter=","), "2 3", None),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_channels_asked_for(tmp_path, monkeypatch, name):
    monkeypatch.setattr("bearingbench.protocols.formats.BLOCK", 128)
    write, names, rate = FORMATS[name]
    x, y = names.split()
    write(tmp_path / name)
    signal = open_signal(tmp_path / name, [y.upper(), x])
    blocks = list(signal.blocks)
    assert (signal.sample_rate, signal.channels) == (rate, (y, x))
    assert len(blocks) > 1
    np.testing.assert_array_equal(np.hstack(blocks), [Y, X])
    with pytest.raises(UserError, match=f"{name}.*several channels: {x}, {y}\\."):
        open_signal(tmp_path / name)


@pytest.mark.parametrize("name", [name for name in FORMATS if not name.endswith((".csv", ".txt"))])
@pytest.mark.parametrize("damage", ["cut off", "empty", "HTML"])
def test_a_damaged_file_is_named(tmp_path, name, damage):
    write, names, _ = FORMATS[name]
    path = tmp_path / name
    write(path)
    content = path.read_bytes()
    path.write_bytes(
        {"cut off": content[: len(content) * 2 // 3], "empty": b"", "HTML": b"\n<HTML>404"}[damage]
    )
    with pytest.raises(UserError, match=f"{name}.*{damage}"):
        open_signal(path, names.split()).read()


def table(row, header="", comma=False):
    def cell(value):
        return str(value).replace(".", "," if comma else ".")

    lines = (row.format(n=n, t=cell(TIME[n]), x=cell(X[n]), wrap=n % 256) for n in range(300))
    return header + "\n".join(lines) + "\n"


AS_SAVED = {
    "one column": table("{x}"),
    "one column, decimal commas": table("{x}", comma=True),
    "one column under a title with a comma": table("{x}", "Rig 2, drive end\nacc\n", comma=True),
    "trailing commas": table("{x},", "acc,\n"),
    "semicolons": table("{t};{x}", "Zeit;Beschleunigung\n", comma=True),
    "tabs and CRLF": table("{t}\t{x}", "Time (s)\t Acc (g) \n", comma=True).replace("\n", "\r\n"),
    "old Mac": table("{t},{x}", "t,x\n").replace("\n", "\r"),
    "spaces": table("  {t}   {x}", "Time (s)   Acc (g)\n"),
    "spaces and decimal commas": table("{t} {x}", comma=True),
    "quoted decimal commas": table('"{t}","{x}"', '"time","x"\n', comma=True),
    "metadata and units": table("{t},{x}", "Logger 3\nRate,1000\nStart,2024-03-01\n\ntime,x\ns,m/s²\n"),
    "metadata and no header": table("{t},{x}", "Samples,300\n"),
    "a rate above one column": table("{x}", "12000 Hz\n"),
    "a setting as the heading": table("{x}", "25.6kHz\n"),
    "a name that starts with a number": table("{t},{x}", "time,0.007_inner\n"),
    "a dotted date above one column": table("{x}", "01.03.2024\n"),
    "dotted dates": table("01.03.2024 10:00;{x}", "when;x\n"),
    "a unit on each time": table("{t} s,{x}"),
    "a note beside one sample": table("{t},{x}", "time,x\n").replace("\n0.101,", ",trigger\n0.101,"),
    "a column that is seldom filled": table("{t},{x}", "time,x,temp\n").replace("\n0.101,", ",21\n0.101,"),
    "timestamps": table("2024-03-01 10:00:0{t},{x}", "when,x\n"),
    "month names": table("Mar 1 2024,{x}", "when,x\n"),
    "a label on each line": table("内圈故障,{x}", "类别,振动\n"),
    "a counter that wraps": table("{wrap},{x}", "packet,x\n"),
    "a pandas index": table("{n},{x}", ",0\n"),
    "time last": table("{x}, {t}"),
    "empty rows": table("{t};{x};", "time;x;\n;;\n") + ";;\n\n",
    "typographic minus": table("{x}").replace("-", "−"),
}


@pytest.mark.parametrize("form", AS_SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_text_as_it_is_really_saved_reads_the_same(tmp_path, form, encoding):
    (tmp_path / "signal.csv").write_bytes(AS_SAVED[form].encode(encoding))
    np.testing.assert_array_equal(open_signal(tmp_path / "signal.csv").read(), [X])


def test_whole_numbers_in_two_columns_are_not_decimals(tmp_path):
    for header, counts in (("", X * 128), ("index,counts\n", X * 128 + 200)):
        (tmp_path / "adc.csv").write_text(header + "".join(f"{n},{x:.0f}\n" for n, x in enumerate(counts)))
        np.testing.assert_array_equal(open_signal(tmp_path / "adc.csv").read(), [counts])


@pytest.mark.parametrize(
    ("text", "channels", "message"),
    [
        (table("{t}", "elapsed\n"), (), "only time or an index"),
        (table("{t},{x}", "time,x\n"), ["time"], "'time' is time or an index. Choose among: x"),
        (table("{t},{x}", "time,accel\n"), ["acel"], "Did you mean 'accel'"),
        (table("{t},{x}", "time,x\n") + "0.3,NaN\n", (), "Line 302 has 'NaN'"),
        (table("{t},{x}", "time,x\n0,\n"), (), "Line 2 has nothing"),
        (table("{x}", "n/a\n"), (), "Line 1 has 'n/a'"),
        (table("{x}") + "#N/A\n1\n", (), "Line 301 has '#N/A'"),
        (table("{t},{x}") + "Total,12.5\n", (), "Line 301 has 'Total'"),
        (table("{x}", "0.1x23\n"), (), "Line 1 has '0.1x23'"),
        (table("{x}", "acc\n-0.1-0.23\n"), (), "Line 2 has '-0.1-0.23'"),
        (table("{t},{x}", "time,x\n0.0\n"), (), "Line 2 has nothing"),
        (table("10:00:0{t},{x}", "time,x\n10:00:00,ERR\n"), (), "Line 2 has 'ERR'"),
        (table("{t},{x}", "time,x\n") + "0.3,1,234.5\n", (), "Line 302 has more or fewer numbers"),
        (table("{x}") + "1 234.5\n", (), "Line 301 has more or fewer numbers"),
        (table("{t},{x},20", "time,x,temp\n") + "0.3,20\n", ["x"], "Line 302 has more or fewer numbers"),
        (table("{t},{x} g,20.5", "time,x,temp\n"), (), "several channels: x, temp"),
        ("12,5\n7,25\n3,1\n", (), "decimal comma, or two columns"),
        ("x;y\n987;1\n1.234;5\n-56;2\n", ["x"], "'1.234' may hold a thousands separator"),
        (",".join(map(str, X)), (), "one sample a line"),
        ("time,x\n", (), "no lines of plain numbers"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_text_that_is_no_clean_signal_names_the_cause(tmp_path, text, channels, message):
    (tmp_path / "signal.csv").write_text(text)
    with pytest.raises(UserError, match=f"signal.csv.*{message}"):
        open_signal(tmp_path / "signal.csv", channels).read()


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{"x": X}] * 20))
    with pytest.raises(UserError, match=r"objects\.npy"):
        open_signal(tmp_path / "objects.npy")


@given(
    block=st.integers(50, 5000), rates=st.sampled_from([(48_000, 12_000), (51_200, 12_000), (8000, 25_600)])
)
def test_streamed_resampling_equals_whole(block, rates):
    signal = np.random.default_rng(1).standard_normal((2, 5000))
    blocks = [signal[:, start : start + block] for start in range(0, 5000, block)]
    whole = np.hstack(list(resample([signal], *rates)))
    assert whole.shape[1] == pytest.approx(5000 * rates[1] / rates[0], abs=1)
    np.testing.assert_allclose(np.hstack(list(resample(blocks, *rates))), whole, atol=1e-9)


def test_resampling_neither_aliases_nor_rings_at_an_offset():
    above_the_new_band = np.sin(2 * np.pi * 9000 * np.arange(48_000) / 48_000)
    (out,) = np.hstack(list(resample([1000 + above_the_new_band[None]], 48_000, 12_000)))
    assert np.abs(out - 1000).max() < 0.5
    assert np.abs(out[500:-500] - 1000).max() < 1e-4
