"""s3:// against a server with faults and roles. tests/slow/test_seaweedfs.py has a real one."""

import itertools
import json

import numpy as np
import pytest
from hosts import TINY
from s3_server import KEY_ID, KEYS, SECRET, s3_for
from safetensors.numpy import load, load_file
from toy_data import assert_identical

NO_KEYS = dict.fromkeys(KEYS, "")
FLAKY = [
    None,
    None,
    (503, "SlowDown"),
    None,
    "cut",
    None,
    (400, "RequestTimeout"),
    None,
    "hang up",
    None,
    None,
]


@pytest.fixture
def s3(tiny, colours):
    with s3_for(tiny) as server:
        server.store_folder(colours)
        yield server


def counts(tiny, **options):
    seen = tiny("inspect s3://b/colours", **options)
    assert seen["skipped"] == []
    return seen["splits"]["all"]["per_class"]


def test_any_name_is_listed_and_read_from_a_flaky_server(tiny, s3):
    for name in ("a b+c&d=e", "100%25?#", "<é猫>", "~*'("):
        s3.store(f"colours/red/{name}.png", s3.objects["colours/red/red0.png"])
    s3.store("colours/empty/", b"")
    s3.faults = itertools.cycle(FLAKY)
    assert counts(tiny) == [20, 20, 24]


def test_keys_from_each_of_their_sources(tiny, s3, tmp_path):
    (tmp_path / "token").write_text("pod's token\n")
    (tmp_path / "keys.json").write_text(json.dumps(s3.grant()))
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(
        "[profile made]\ncredential_process = cat keys.json\n[profile sso]\nsso_session = work\n"
    )
    (tmp_path / ".aws/credentials").write_text(
        f"\ufeff[mine]\r\n# old\r\naws_access_key_id={KEY_ID}\r\nAWS_SECRET_ACCESS_KEY = {SECRET} \r\n"
    )
    (tmp_path / "aws").write_text('#!/bin/sh\n[ "$2 $6" = "export-credentials sso" ] && cat keys.json\n')
    (tmp_path / "aws").chmod(0o755)
    key_id, secret, token, _ = s3.grant().values()
    for source in (
        {"AWS_ACCESS_KEY_ID": key_id, "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": token},
        {"AWS_PROFILE": "mine"},
        {"AWS_PROFILE": "made"},
        {"AWS_PROFILE": "sso", "PATH": f"{tmp_path}:/usr/bin:/bin"},
        {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": "arn:aws:iam::1:role/r"},
        {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{s3.url}/container",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "token",
        },
        {"AWS_EC2_METADATA_SERVICE_ENDPOINT": s3.url, "AWS_EC2_METADATA_DISABLED": ""},
    ):
        assert counts(tiny, env=NO_KEYS | source) == [20] * 3, source
    assert "AWS_PROFILE is 'mien'" in tiny.error(
        "inspect s3://b/colours", env=NO_KEYS | {"AWS_PROFILE": "mien"}
    )
    assert "set AWS_ACCESS_KEY_ID" in tiny.error("inspect s3://b/colours", env=NO_KEYS)
    s3.is_public = True
    assert counts(tiny, env=NO_KEYS) == [20] * 3


def test_a_roles_keys_are_renewed_when_they_expire(tiny, s3):
    requests = itertools.count(1)
    s3.watch = lambda _: next(requests) == 3 and s3.keys.clear()
    machine = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": s3.url, "AWS_EC2_METADATA_DISABLED": ""}
    assert counts(tiny, env=NO_KEYS | machine) == [20] * 3
    assert len(s3.keys) == 1 and KEY_ID not in s3.keys


def test_a_refusal_says_why_and_shows_no_key(tiny, s3):
    def error(place, **variables):
        done = tiny.run("inspect", place, env={"SCULLER_RETRY_SECONDS": "0.2", **variables})
        assert done.returncode and SECRET not in done.stderr and KEY_ID not in done.stderr
        return done.stderr

    assert "SignatureDoesNotMatch); check the AWS keys" in error("s3://b/colours", AWS_SECRET_ACCESS_KEY="x")
    assert "NoSuchBucket" in error("s3://c/colours")
    assert "there is no file or folder s3://b/colour" in error("s3://b/colour")
    assert "names no bucket" in error(f"s3://{KEY_ID}:{SECRET}@b/colours")
    assert "correct AWS_ENDPOINT_URL" in error("s3://b/colours", AWS_ENDPOINT_URL="localhost:9000")
    s3.faults = itertools.repeat((503, "SlowDown"))
    assert "HTTP 503, SlowDown (tries" in error("s3://b/colours")


def test_a_stalled_request_is_sent_again(tiny, s3):
    s3.faults = itertools.chain(["stall"], itertools.repeat(None))
    assert "has not answered for 10 s; trying again" in tiny("inspect s3://b/colours")["log"]


def test_a_file_that_is_replaced_is_not_read_as_the_old_one(tiny, s3):
    s3.watch = lambda request: request.key.endswith("red3.png") and s3.store(request.key, b"other")
    assert "red3.png has changed" in tiny.error(
        "inspect s3://b/colours", status=1, env={"XDG_CACHE_HOME": "new"}
    )


def test_a_large_file_goes_in_parts_whatever_answer_is_lost(tiny, s3, tmp_path):
    (tmp_path / "data").mkdir()
    np.save(
        tmp_path / "data/x_train.npy", np.random.RandomState(0).randint(0, 256, (96, 256, 256, 3), np.uint8)
    )
    np.save(tmp_path / "data/y_train.npy", np.arange(96) % 2)
    completions = [(200, "InternalError"), "hang up"]

    def spoil_completions(request):
        if request.command == "POST" and "uploadId" in request.query and completions:
            s3.faults = itertools.chain([completions.pop(0)], itertools.repeat(None))

    s3.watch = spoil_completions
    tiny("pack data s3://b/large")
    tiny("pack data large")
    assert (completions, s3.uploads) == ([], {})
    for file in (tmp_path / "large").glob("[!.]*"):
        assert s3.objects[f"large/{file.name}"] == file.read_bytes()


def test_a_run_that_is_killed_during_an_upload_resumes_to_the_bit(tiny, s3, tmp_path):
    command = f"{TINY} -b 8 --epochs 3 --recovery-interval 2 --json --model-dir"
    expected = tiny("train colours", command, "run")
    saves = itertools.count(1)

    def kill_at_the_fourth_save(request):
        if request.command == "PUT" and request.key.endswith("safetensors") and next(saves) == 4:
            first.kill()
            raise ConnectionError

    s3.watch = kill_at_the_fourth_save
    first = tiny.start("train s3://b/colours", command, "s3://b/run")
    assert first.finish().returncode == -9
    resumed = tiny("train s3://b/colours", command, "s3://b/run")
    assert "Resuming" in resumed["log"] and resumed["epochs"] == expected["epochs"]
    assert_identical(load(s3.objects["run/last.safetensors"]), load_file(tmp_path / "run/last.safetensors"))
    assert "run/.lock" not in s3.objects
    assert tiny("validate colours --checkpoint s3://b/run/model_best")["top1"] == expected["best_metric"]
