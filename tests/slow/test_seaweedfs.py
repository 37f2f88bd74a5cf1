"""s3:// against SeaweedFS, a real server, on loopback. botocore writes and reads the other side."""

import json
import time

import botocore.session
import pytest
from botocore.exceptions import BotoCoreError, ClientError
from command import BUILD, Running, wait_until
from hosts import free_port
from parquet_files import write_parquet
from s3_server import KEY_ID, KEYS, SECRET
from safetensors.numpy import load, load_file
from toy_data import assert_identical

# Its checkpoints go in several parts.
RUN = "--model resnet10t --img-size 16 -b 8 --epochs 2 --opt adamw --recovery-interval 2 --json --model-dir"


@pytest.fixture
def s3(sculler, tmp_path):
    user = {
        "name": "tests",
        "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (tmp_path / "users.json").write_text(json.dumps({"identities": [user]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    command = [
        BUILD.parent / ".deps/seaweedfs/bin/weed",
        "server",
        "-ip=127.0.0.1",
        "-dir=.",
        "-volume.max=30",
    ]
    command += ["-master.volumeSizeLimitMB=500", "-master.telemetry=false", "-s3", "-s3.config=users.json"]
    command += ["-s3.port.iceberg=0", *(f"-{name}={port}" for name, port in ports.items())]
    server = Running(command, tmp_path, {})
    url = f"http://127.0.0.1:{ports['s3.port']}"
    sculler.environment = sculler.environment | KEYS | {"AWS_ENDPOINT_URL": url}
    client = botocore.session.Session().create_client(
        "s3", "us-east-1", endpoint_url=url, aws_access_key_id=KEY_ID, aws_secret_access_key=SECRET
    )

    def has_made_bucket():
        assert server.poll() is None, server.written()
        try:
            return client.create_bucket(Bucket="bucket")
        except (BotoCoreError, ClientError):
            time.sleep(0.2)

    wait_until(has_made_bucket)
    yield client
    server.kill()


def test_data_and_runs(sculler, s3, colours, tmp_path):
    (colours / "red/red0.png").rename(colours / "red/a b+c&d%é.png")
    write_parquet(colours, tmp_path / "table")
    for file in (*colours.rglob("*.png"), *tmp_path.glob("table/*/*")):
        s3.put_object(Bucket="bucket", Key=str(file.relative_to(tmp_path)), Body=file.read_bytes())
    for number in range(1100):
        s3.put_object(Bucket="bucket", Key=f"colours/a-page-of-notes-{number}.txt", Body=b"")
    assert "SignatureDoesNotMatch" in sculler.error(
        "inspect s3://bucket/table", env={"AWS_SECRET_ACCESS_KEY": "x"}
    )
    sculler("pack s3://bucket/colours s3://bucket/pack")
    sculler("train colours", RUN, "run")
    expected = load_file(tmp_path / "run/last.safetensors")

    def has_saved():
        return s3.list_objects_v2(Bucket="bucket", Prefix="runs/table/recovery").get("Contents")

    def is_sending_a_part():
        uploads = s3.list_multipart_uploads(Bucket="bucket").get("Uploads", [])
        return any("safetensors" in upload["Key"] for upload in uploads)

    killed = sculler.start("train s3://bucket/table", RUN, "s3://bucket/runs/table")
    wait_until(has_saved)
    wait_until(is_sending_a_part)
    killed.kill()
    for data in ("table", "colours", "pack"):
        result = sculler(f"train s3://bucket/{data}", RUN, f"s3://bucket/runs/{data}")
        assert ("Resuming" in result["log"]) == (data == "table")
        last = s3.get_object(Bucket="bucket", Key=f"runs/{data}/last.safetensors")["Body"].read()
        assert_identical(load(last), expected)
    assert (
        sculler("validate colours --checkpoint s3://bucket/runs/pack/model_best")["top1"]
        == result["best_metric"]
    )
