import batchgemm as bg
from batchgemm import cli
from batchgemm_kernels.targets import cache


def test_info_lists_every_device(capsys):
    assert cli.main(["info"]) == 0
    output = capsys.readouterr().out
    assert bg.devices()
    assert all(device.id in output for device in bg.devices())


def test_cache_shows_and_clears(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("BATCHGEMM_CACHE_DIR", str(tmp_path))
    cache.write("key", b"binary")
    assert cli.main(["cache"]) == cli.main(["cache", "--clear"]) == 0
    output = capsys.readouterr().out
    assert output.index("1 kernels") < output.index("0 kernels")
