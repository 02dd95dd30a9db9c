"""Tables that are refused, whole or by row."""

import pytest
from table_files import (
    BOXES,
    CORNERS,
    folder_fixture,  # noqa: F401
    json_lines,
    read,
)


@pytest.mark.parametrize(
    "row, message",
    [
        ("d.png,30,20,cat,1,1,5,5,1,fog", "there is no file 'd.png'"),
        ("b.png,30,20,cat,5,5,1,1,1,fog", "before it starts"),
        ("b.png,30,20,cat,31,1,40,5,1,fog", "lies outside b.png"),
        (",30,20,cat,1,1,5,5,1,fog", "names no file"),
        ("b.png,31,20,cat,1,1,5,5,1,fog", "another size"),
        ("b.png,30,20,cat,1,,5,5,1,fog", "ymin is empty"),
        ('b.png,30,20,cat,"1,5",1,5,5,1,fog', "xmin is '1,5'"),
        ("b.png,30,20,cat,wild,1,1,5,5,1,fog", "11 cells, and the header 10"),
        ("b.png,30,20,cat,1,1", "6 cells, and the header 10"),
    ],
)
def test_a_bad_row_is_named(folder, row, message):
    with pytest.raises(ValueError, match=rf"metadata.csv, line 7: .*{message}"):
        read(folder(f"{BOXES}\n{row}\n"))


def test_skip_bad_leaves_out_the_whole_file(folder):
    builder = folder(BOXES + "b.png,30,20,cat,1\nd.png,30,20,,,,,,,\n", skip_bad=True)
    assert sorted(read(builder)) == ["a", "c"]
    assert len(builder.bad_files) == 2


@pytest.mark.parametrize(
    "files, message",
    [
        ("", "is empty"),
        (CORNERS, "has no rows"),
        ("path,label\na.png,cat\n", r"only \['path', 'label'\].*--file-column"),
        ("file_name,Age,age\na.png,1,2\n", "would all be named 'age'"),
        ('file_name,x\na.png,"open\nb.png,1\n', "line 2: .*quote"),
        ("file_name,xmin,ymin\na.png,1,2\n", "a box needs all of"),
        (CORNERS + "a.png,0.1,0.2,1.01,0.9\n", "relative"),
        ("file_name,width,height\na.png,20,30\n", "line 2: .*is 30 wide and 20 high"),
        ("file_name,split\na.png,train\nb.png,\n", "line 3: its split is empty"),
        ({"metadata.csv": BOXES.encode("utf-16")}, "not text in UTF-8"),
        ({"metadata.csv": BOXES, "metadata.tsv": BOXES}, "several tables"),
        ({"metadata.jsonl": '[{"file_name": "a.png"}]'}, "line 1: .*no array"),
        (json_lines({"file_name": "a.png", "objects": {"a": [1], "b": []}}), "lengths"),
    ],
)
def test_refusals(folder, files, message):
    with pytest.raises(ValueError, match=message):
        read(folder(files))
