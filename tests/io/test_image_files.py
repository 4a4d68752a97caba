import gzip
import itertools
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import scipy.io
import SimpleITK
from nibabel import ecat

from amyfp.core.errors import ScanError
from amyfp.core.image import Image, transform
from amyfp.io.images import image_stem, open_image, read_image, read_labels, write_image
from tests.support.findings import codes, doubts
from tests.support.scan_files import AFFINE, save, volume, write_ecat

AXIS_ORDERS = [
    np.column_stack([order, signs])
    for order in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def save_as(path, image, compress=False):
    if path.suffix in (".nrrd", ".nhdr", ".mha", ".mhd"):
        nib.save(image, path.with_suffix(".nii"))
        SimpleITK.WriteImage(SimpleITK.ReadImage(path.with_suffix(".nii")), path, compress)
    else:
        nib.save(image, path)
    return path


@pytest.mark.parametrize("extension", [".nii.gz", ".hdr", ".mgz", ".nrrd", ".mha"])
def test_every_voxel_keeps_its_place_in_all_48_axis_orders(tmp_path, extension):
    assert len(AXIS_ORDERS) == 48
    for order in AXIS_ORDERS:
        stored = nib.Nifti1Image(volume(), AFFINE).as_reoriented(order)
        image = read_image(save_as(tmp_path / f"scan{extension}", stored))
        assert image.shape == stored.shape
        voxels = np.indices(image.shape).reshape(3, -1).T
        original = transform(np.linalg.inv(AFFINE) @ image.affine, voxels)
        np.testing.assert_allclose(original, np.rint(original), atol=1e-4)
        np.testing.assert_array_equal(image.data.ravel(), volume()[tuple(np.rint(original).astype(int).T)])
        write_image(tmp_path / "again.nii.gz", image)
        again = nib.as_closest_canonical(nib.load(tmp_path / "again.nii.gz"))
        np.testing.assert_array_equal(again.get_fdata(), volume())
        np.testing.assert_allclose(again.affine, AFFINE, atol=1e-4)


@pytest.mark.parametrize("extension", [".nii.gz", ".nii", ".mgz", ".mgh", ".nrrd", ".mha"])
@pytest.mark.parametrize("spell", [str.upper, str.title])
def test_any_name_and_letter_case(tmp_path, extension, spell):
    path = save_as(tmp_path / f"scan{extension}", nib.Nifti1Image(volume(), AFFINE))
    path = path.rename(tmp_path / f"Müller 2.1 (é){spell(extension)}")
    assert image_stem(path) == "Müller 2.1 (é)"
    np.testing.assert_array_equal(read_image(path).data, volume())


@pytest.mark.parametrize("extension", [".nhdr", ".mhd"])
def test_detached_data(tmp_path, extension):
    path = save_as(tmp_path / f"scan{extension}", nib.Nifti1Image(volume(), AFFINE), compress=True)
    np.testing.assert_array_equal(read_image(path).data, volume())


@pytest.mark.parametrize("extension", [".nii", ".nrrd", ".mha", ".mgz"])
def test_frames_of_a_4d_file(tmp_path, extension):
    data = np.stack([volume(seed) for seed in range(3)], -1)
    path = save_as(tmp_path / f"scan{extension}", nib.Nifti1Image(data, AFFINE))
    frames = open_image(path)
    assert frames.count == 3
    np.testing.assert_array_equal([image.data for image in frames.read([0, 2])], [volume(0), volume(2)])
    with pytest.raises(ScanError, match="3 volumes"):
        read_image(path)


def test_frames_stored_as_a_list_for_each_voxel(tmp_path):
    frames = [SimpleITK.GetImageFromArray(volume(seed).T) for seed in range(2)]
    SimpleITK.WriteImage(SimpleITK.Compose(frames), tmp_path / "scan.nrrd")
    (image,) = open_image(tmp_path / "scan.nrrd").read([1])
    np.testing.assert_array_equal(image.data, volume(1))


def test_nifti2_nan_and_singleton_axes(tmp_path):
    data = volume()
    data[1, 2, 3] = np.nan
    image = read_image(save_as(tmp_path / "scan.nii", nib.Nifti2Image(data[..., None, None], AFFINE)))
    assert image.data.dtype == np.float32
    np.testing.assert_array_equal(image.data, data)


def test_frames_that_are_read_in_several_slabs(tmp_path):
    data = np.random.default_rng(0).integers(0, 100, (170, 170, 151, 2), np.int16)
    nib.save(nib.Nifti1Image(data, AFFINE), tmp_path / "large.nii")
    frames = open_image(tmp_path / "large.nii").read([0, 1])
    assert np.array_equal(np.stack([frame.data for frame in frames], -1), data)


def test_scaled_big_endian_integers(tmp_path):
    nifti = nib.Nifti1Image(volume(), AFFINE, nib.Nifti1Header(endianness=">"), dtype=np.int16)
    np.testing.assert_allclose(read_image(save_as(tmp_path / "scan.nii", nifti)).data, volume(), atol=1e-4)


def test_a_pair_is_read_by_either_half_and_needs_both(tmp_path):
    nib.save(nib.Nifti1Pair(volume(), AFFINE), tmp_path / "scan.img")
    header = (tmp_path / "scan.hdr").rename(tmp_path / "scan.HDR")
    for path in (header, tmp_path / "scan.img"):
        np.testing.assert_array_equal(read_image(path).data, volume())
    header.unlink()
    with pytest.raises(ScanError, match="other half"):
        read_image(tmp_path / "scan.img")


@pytest.mark.parametrize(
    ("unit", "factor", "doubted"),
    [
        ("meter", 1e-3, False),
        ("micron", 1e3, False),
        ("unknown", 1, False),
        ("unknown", 1e-3, True),
        ("mm", 0.1, True),
        ("meter", 1, True),
    ],
)
def test_units(tmp_path, unit, factor, doubted):
    nifti = nib.Nifti1Image(volume(), np.diag([factor] * 3 + [1]) @ AFFINE)
    nifti.header.set_xyzt_units(unit, "sec")
    path = save_as(tmp_path / "scan.nii", nifti)
    np.testing.assert_allclose(read_image(path).affine, AFFINE, rtol=1e-5)
    assert bool(doubts(open_image(path).facts)) == doubted


REGISTERED = nib.affines.from_matvec(1.1 * nib.eulerangles.euler2mat(0.3), (40, 0, 9)) @ AFFINE


@pytest.mark.parametrize(
    ("qform", "sform", "known", "expected"),
    [
        (AFFINE, None, True, AFFINE),
        (AFFINE, REGISTERED, True, REGISTERED),
        (AFFINE @ np.diag([-1, 1, 1, 1]), AFFINE, False, AFFINE),
        (AFFINE, np.diag([0, 0, 0, 1]), False, AFFINE),
    ],
)
def test_qform_against_sform(tmp_path, qform, sform, known, expected):
    nifti = nib.Nifti1Image(volume(), None)
    nifti.header.set_qform(qform, code=1)
    nifti.header.set_sform(sform, code=0 if sform is None else 2)
    path = save_as(tmp_path / "scan.nii", nifti)
    assert open_image(path).orientation_known == known
    np.testing.assert_allclose(read_image(path).affine, expected, atol=1e-4)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize(("quatern_c", "known"), [(1.0000004, True), (1.1, False), (np.nan, False)])
def test_a_half_turns_quaternion_may_be_rounded_up(tmp_path, kind, quatern_c, known):
    mirrored = AFFINE @ np.diag([-1, 1, 1, 1])
    header = kind(volume(), None).header
    header.set_qform(mirrored, code=1)
    header["quatern_c"] = quatern_c
    path = tmp_path / "scan.nii"
    path.write_bytes(header.binaryblock + bytes(4) + volume().tobytes("F"))
    assert open_image(path).orientation_known == known
    assert np.allclose(read_image(path).affine, mirrored, atol=1e-4) == known


def test_an_unused_axis_may_have_the_size_zero(tmp_path):
    header = nib.Nifti1Image(volume(), AFFINE).header
    header["dim"] = 5, 5, 6, 7, 0, 0, 0, 0
    (tmp_path / "scan.nii").write_bytes(header.binaryblock + bytes(4) + volume().tobytes("F"))
    np.testing.assert_array_equal(read_image(tmp_path / "scan.nii").data, volume())


@pytest.mark.parametrize(
    ("space", "steps_mm"),
    [
        ("right-anterior-superior", (2, 3, 4)),
        ("RAS", (2, 3, 4)),
        ("left-posterior-superior-time", (-2, -3, 4)),
        ("right-anterior-superior-time", None),
        ("left-anterior-superior", None),
        ("scanner-xyz", None),
    ],
)
def test_a_nrrd_space_is_known_only_where_it_is_read_correctly(tmp_path, space, steps_mm):
    axes = "dimension: 3\nsizes: 5 6 7\nspace directions: (2,0,0) (0,3,0) (0,0,4)"
    if space.endswith("time"):
        axes = "dimension: 4\nsizes: 5 6 7 1\nspace directions: (2,0,0,0) (0,3,0,0) (0,0,4,0) (0,0,0,1)"
    header = f"NRRD0004\ntype: float\nspace: {space}\n{axes}\nendian: little\nencoding: raw\n\n"
    path = tmp_path / "scan.nrrd"
    path.write_bytes(header.encode() + volume().tobytes("F"))
    assert open_image(path).orientation_known == bool(steps_mm)
    if steps_mm:
        np.testing.assert_allclose(read_image(path).affine[:3, :3], np.diag(steps_mm))


def test_formats_without_an_orientation_say_so(tmp_path):
    nifti = nib.Nifti1Image(volume(), None)
    nifti.header.set_zooms((2, 3, 4))
    nib.save(nifti, tmp_path / "a.nii")
    nib.save(nib.AnalyzeImage(volume(), AFFINE), tmp_path / "b.hdr")
    nrrd = b"NRRD0004\ntype: float\ndimension: 3\nsizes: 5 6 7\nspacings: 2 3 4\nendian: little\nencoding: raw\n\n"
    meta = b"NDims = 3\nDimSize = 5 6 7\nElementSpacing = 2 3 4\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    for name, header in (("c.nrrd", nrrd), ("d.mha", meta)):
        (tmp_path / name).write_bytes(header + volume().tobytes("F"))
    for name in ("a.nii", "b.hdr", "c.nrrd", "d.mha"):
        assert not open_image(tmp_path / name).orientation_known
        np.testing.assert_allclose(read_image(tmp_path / name).spacing_mm, (2, 3, 4))
        np.testing.assert_array_equal(read_image(tmp_path / name).data, volume())


@pytest.mark.parametrize("extension", [".nii", ".nii.gz", ".mgz", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
def test_a_truncated_file_fails(tmp_path, extension, kept):
    path = save_as(tmp_path / f"scan{extension}", nib.Nifti1Image(volume(), AFFINE))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ScanError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize("extension", [".nii.gz", ".mgz", ".nrrd", ".mha"])
def test_one_wrong_bit_in_a_compressed_file_fails(tmp_path, extension):
    data = np.random.default_rng(0).random((20, 20, 20), np.float32)
    path = save_as(tmp_path / f"scan{extension}", nib.Nifti1Image(data, AFFINE), compress=True)
    content = bytearray(path.read_bytes())
    content[-3000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ScanError, match="damaged"):
        read_image(path)


def test_a_cut_after_the_frames_that_are_needed_fails(tmp_path):
    path = save(tmp_path / "scan.nii", np.stack([volume()] * 3, -1))
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(ScanError, match="last voxel"):
        list(open_image(path).read([0]))


@pytest.mark.parametrize("shape", [(2000, 2000, 2000), (8, 8, 8, 5000), (512, 512, 512, 100)])
def test_a_huge_image_is_refused_from_its_header(tmp_path, shape):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    (tmp_path / "scan.nii.gz").write_bytes(gzip.compress(header.binaryblock))
    meta = f"NDims = {len(shape)}\nDimSize = {' '.join(map(str, shape))}\nElementType = MET_FLOAT\n"
    (tmp_path / "scan.mha").write_text(meta + "ElementDataFile = LOCAL\n")
    for name in ("scan.nii.gz", "scan.mha"):
        with pytest.raises(ScanError, match="too large"):
            open_image(tmp_path / name)


def test_complex_voxels_are_refused(tmp_path):
    with pytest.raises(ScanError, match="several values"):
        read_image(save(tmp_path / "scan.nii", volume().astype(np.complex64)))


def test_ecat(tmp_path):
    write_ecat(tmp_path / "scan.v", [volume(0), 3 * volume(1)], [50, 55, 70])
    frames = open_image(tmp_path / "scan.v")
    first, second = frames.read([0, 1])
    np.testing.assert_allclose([first.data, second.data], [volume(0), 3 * volume(1)], rtol=1e-4)
    np.testing.assert_allclose(first.spacing_mm, (2, 3, 4), rtol=1e-6)
    assert vars(frames.facts.timing) == {"starts_s": (0, 300), "durations_s": (300, 900), "injection_s": -3000}
    assert (frames.orientation_known, frames.facts.decay_corrected) == (False, True)
    assert "Lovelace" not in repr(frames.facts)


def test_an_ecat_directory_that_loops_fails(tmp_path):
    path = tmp_path / "scan.v"
    write_ecat(path, [volume()], [50, 70])
    directory = np.zeros((32, 4), ">i4")
    directory[0] = 31, 3, 0, 0
    path.write_bytes(path.read_bytes()[:512] + 2 * directory.tobytes())
    with pytest.raises(ScanError, match="damaged"):
        open_image(path)


def test_ecat_agrees_with_nibabel_on_its_sample():
    path = Path(nib.__file__).parent / "tests" / "data" / "tinypet.v"
    theirs = ecat.load(path)
    expected = theirs.get_fdata()[..., 0] / theirs.header["ecat_calibration_factor"]
    np.testing.assert_allclose(read_image(path).data, expected, rtol=1e-5)


def test_labels(tmp_path):
    labels = np.arange(210).reshape(5, 6, 7) * 10
    image = read_labels(save(tmp_path / "near.nii", labels + np.float32(1.5e-5)))
    assert image.data.dtype == np.int32
    np.testing.assert_array_equal(image.data, labels)
    write_image(tmp_path / "written.nii.gz", Image(labels.astype(np.int16), AFFINE))
    np.testing.assert_array_equal(read_labels(tmp_path / "written.nii.gz").data, labels)
    for bad in (0.5, np.nan, np.inf):
        with pytest.raises(ScanError, match="not a label map"):
            read_labels(save(tmp_path / "bad.nii", np.where(labels == 50, bad, labels)))


def test_a_static_nifti_imports_no_heavy_library(tmp_path):
    save(tmp_path / "scan.nii.gz")
    (tmp_path / "cases.csv").write_text("case\nscan\n")
    script = f"""
import sys, pathlib
from amyfp.io.tables.cases import read_cases
from amyfp.scans.discovery import find_scans
from amyfp.scans.reading import read_scan
folder = pathlib.Path({str(tmp_path)!r})
read_cases(folder / "cases.csv")
read_scan(find_scans(folder).sources[0], tracers=())
print(sorted(set(sys.modules) & {{"SimpleITK", "pandas", "openpyxl", "torch", "scipy.optimize"}}))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("extension", [".nii.gz", ".hdr", ".mgz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_a_name_that_is_not_utf_8(tmp_path, extension):
    (tmp_path / "plain").mkdir()
    path = save_as(tmp_path / f"plain/scan{extension}", nib.Nifti1Image(volume(), AFFINE), compress=True)
    folder, stem = path.parent.rename(tmp_path / "Zo\udceb"), "M\udcfcller"
    for each in folder.iterdir():
        if each.suffix in (".nhdr", ".mhd"):
            each.write_bytes(each.read_bytes().replace(b"scan.", b"M\xfcller."))
        each.rename(folder / each.name.replace("scan", stem))
    np.testing.assert_array_equal(read_image(folder / f"{stem}{extension}").data, volume())


def test_analyze_with_spms_matrix_and_scale(tmp_path):
    nib.save(nib.Spm2AnalyzeImage(volume(), REGISTERED, dtype=np.int16), path := tmp_path / "scan.img")
    stored = scipy.io.loadmat(tmp_path / "scan.mat")
    for name, known in (("mat", True), ("M", False)):
        scipy.io.savemat(tmp_path / "scan.mat", {name: stored[name]})
        assert open_image(path).orientation_known == known
        np.testing.assert_allclose(read_image(path).affine, REGISTERED, atol=1e-9)
        np.testing.assert_allclose(read_image(path).data, volume(), atol=1e-4)
    np.savetxt(tmp_path / "scan.mat", np.eye(4))
    assert not open_image(path).orientation_known


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"num_frames": 3}, "header_miscounts"),
        ({"num_frames": 1}, "header_miscounts"),
        ({"plane_separation": 0.2}, "voxel_size_invalid"),
        ({"corrections": 512}, "attenuation_correction_doubtful"),
        ({"study_description": b"brain no AC"}, "attenuation_correction_doubtful"),
        ({"plane_separation": 0.4, "ecat_calibration_factor": 2e7, "corrections": 0}, None),
    ],
)
def test_what_an_ecat_header_states_twice(tmp_path, fields, code):
    write_ecat(tmp_path / "scan.v", [volume(), volume()], [50, 60, 70], **fields)
    assert codes(open_image(tmp_path / "scan.v").facts) == {code} - {None}
