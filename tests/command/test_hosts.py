"""A run on several hosts is the same run, and ends on all of them when it ends on one."""

import contextlib
import json
import signal
import socket
import time

import pytest
from command import NO_NETWORK, STRICT_TPU, Sculler, result_of
from hosts import TINY, Network, first_result, free_port, start_hosts, variables
from toy_data import assert_identical, relative_error, state_of, write_idx

# 20 epochs of one update, so that the summary has each update's loss.
TWENTY = (
    f"train data {TINY} --global-batch-size 32 --train-num-samples 32 --epochs 20 --val-interval 20 --json"
)
LONG = f"train data {TINY} -b 4 --epochs 100000 --log-interval 1"
IMPATIENT = {"SCULLER_PEER_TIMEOUT": "4"}


@pytest.fixture(autouse=True)
def data(tmp_path):
    return write_idx(tmp_path / "data", train=64, t10k=17)


@pytest.fixture(scope="module")
def alone(tmp_path_factory, environment):
    folder = tmp_path_factory.mktemp("alone")
    write_idx(folder / "data", train=64, t10k=17)
    result = result_of(Sculler(folder, environment, "tiny").run(TWENTY, "--num-devices 4"))
    return result | {"output": folder / result["output"]}


def assert_same_run(result, alone):
    losses, expected = ([row["train_loss"] for row in run["epochs"]] for run in (result, alone))
    assert len(losses) == 20
    assert losses == pytest.approx(expected, rel=1e-3)
    assert result["best_metric"] == alone["best_metric"]


@pytest.mark.parametrize(("hosts", "devices"), [(2, 2), (4, 1)])
def test_any_split_of_four_devices_gives_the_same_losses(tiny, alone, hosts, devices):
    result = first_result(start_hosts(tiny, hosts, TWENTY, "--num-devices", devices))
    assert_same_run(result, alone)
    assert len(list((tiny.folder / "output/train").iterdir())) == 1
    score = tiny(f"validate data --checkpoint {result['output']}/model_best")
    assert (score["samples"], score["top1"]) == (17, result["best_metric"])


@pytest.mark.parametrize("count", [17, 10_000])
def test_and_the_same_validation_counts(tiny, alone, count):
    write_idx(tiny.folder / "other", train=3, t10k=count)
    command = ["validate other --json --per-class -b 8 --checkpoint", alone["output"] / "model_best"]
    scores = [first_result(start_hosts(tiny, n, *command, "--num-devices", 4 // n)) for n in (1, 2, 4)]
    counts = [[score[key] for key in ("samples", "top1", "top5", "per_class")] for score in scores]
    assert counts == [counts[0]] * 3
    assert counts[0][0] == count
    assert 40 < counts[0][1] < 100


def test_predictions_are_one_for_each_picture_in_order(tiny, alone):
    command = ["predict data --json -b 2 --checkpoint", alone["output"] / "model_best"]
    one, three = (first_result(start_hosts(tiny, n, *command))["predictions"] for n in (1, 3))
    assert len(one) == 17
    assert [(row["filename"], row["index"]) for row in three] == [
        (row["filename"], row["index"]) for row in one
    ]


def test_one_shard_of_17_pictures_serves_two_hosts(tiny):
    write_idx(tiny.folder / "few", train=17, t10k=5)
    tiny("pack few shards --format webdataset")
    assert len(list((tiny.folder / "shards").glob("*train*.tar"))) == 1
    result = first_result(start_hosts(tiny, 2, "train shards", TINY, "-b 8 --epochs 2 --json"))
    assert len(result["epochs"]) == 2
    assert "of 5 images" in result["log"]


def test_over_network_namespaces(tiny, alone):
    with Network(2) as network:
        places = zip(variables(2, "10.7.0.1:20000"), network.hosts, strict=True)
        hosts = [tiny.start(TWENTY, "--num-devices 2", env=own, under=place) for own, place in places]
        assert_same_run(first_result(hosts), alone)


def test_under_mpirun(tiny, alone):
    with Network(1) as network:
        mpirun = [*network.hosts[0], "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4"]
        result = result_of(tiny.run(TWENTY, under=mpirun))
    assert "4 hosts of Open MPI" in result["log"]
    assert_same_run(result, alone)


def under(launcher, rank, job, home):
    """The variables of one of two processes, whose token is in their home folder."""
    step = {"SLURM_STEP_NODELIST": "127.0.0.[1-2]", "SLURM_STEP_ID": "0", "SLURM_JOB_ID": job}
    pmi = {"PMI_RANK": rank, "PMI_SIZE": "2"}
    own = {
        "torchrun": {"RANK": rank, "WORLD_SIZE": "2", "MASTER_ADDR": "localhost", "MASTER_PORT": job},
        # srun can speak PMI too.
        "SLURM": step
        | pmi
        | {"SLURM_PROCID": rank, "SLURM_NTASKS": "2", "SLURM_STEP_TASKS_PER_NODE": "1(x2)"},
        # And MPICH's mpirun can be started from a step.
        "mpirun": step
        | pmi
        | {"SLURM_PROCID": "0", "MPI_LOCALNRANKS": "1", "SLURM_JOB_NODELIST": "127.0.0.[1-2]"},
    }
    return own[launcher] | {"HOME": str(home)}


@pytest.mark.parametrize("launcher", ["torchrun", "SLURM", "mpirun"])
def test_under_the_variables_of(tiny, alone, launcher):
    job = str(free_port())
    hosts = [
        tiny.start(TWENTY, "--num-devices 2", env=under(launcher, rank, job, tiny.folder)) for rank in "01"
    ]
    result = first_result(hosts)
    assert f"2 hosts of {launcher}" in result["log"]
    assert_same_run(result, alone)


def test_a_process_that_cannot_find_the_others_does_not_train_alone(tiny):
    assert "SCULLER_COORDINATOR" in tiny.error("train data", env={"PMI_RANK": "0", "PMI_SIZE": "2"})
    assert "SCULLER_SIZE" in tiny.error("train data", env={"PMIX_RANK": "1"})


def test_torchruns_next_port_is_left_to_the_next_job(tiny):
    with socket.create_server(("127.0.0.1", 0)) as next_job:
        port = str(next_job.getsockname()[1] - 1)
        hosts = [
            tiny.start("devices --json", env=under("torchrun", rank, port, tiny.folder)) for rank in "01"
        ]
        assert "on 2 hosts" in first_result(hosts)["log"]


def test_knowing_the_job_is_not_knowing_its_token(tiny):
    job, home = str(free_port()), tiny.folder / "home"
    waiting = tiny.start("devices --json", env=under("SLURM", "0", job, home))
    waiting.await_log("Waiting at")
    assert "another token" in tiny.error("devices", env=under("SLURM", "1", job, tiny.folder / "elsewhere"))
    assert (
        "on 2 hosts"
        in first_result([waiting, tiny.start("devices", env=under("SLURM", "1", job, home))])["log"]
    )

    (token,) = (home / ".config/sculler").iterdir()
    assert (token.stat().st_mode & 0o777, token.read_text().strip() in waiting.written()) == (0o600, False)
    token.chmod(0o644)
    assert "other users may open" in tiny.error("devices", env=under("SLURM", "0", job, home))


def test_a_pod_without_a_token_is_refused_at_once(tiny):
    pod = STRICT_TPU | {
        "TPU_WORKER_HOSTNAMES": "first,second",
        "TPU_WORKER_ID": "0",
        "HOME": str(tiny.folder),
    }
    assert "set SCULLER_TOKEN" in tiny.error("devices --device tpu", env=pod, under=NO_NETWORK)


def start_pod(tiny, size, *arguments, caches=None):
    folder = tiny.folder / f"trade{free_port()}"
    folder.mkdir()
    pod = STRICT_TPU | {
        "STRICT_PLUGIN_FOLDER": str(folder),
        "HOME": str(folder),
        "SCULLER_COORDINATOR": f"localhost:{free_port()}",
    }
    pod["TPU_WORKER_HOSTNAMES"] = ",".join(["localhost"] * size)
    own = [{"XDG_CACHE_HOME": str(tiny.folder / cache)} for cache in caches] if caches else [{}] * size
    return [
        tiny.start(*arguments, "--device tpu", env=pod | own[i] | {"TPU_WORKER_ID": str(i)})
        for i in range(size)
    ]


def test_a_pod_of_the_strict_plugin_trains_as_one_host_does(tiny):
    flags = f"train data {TINY} -b 4 --epochs 2 --mixup 1 --model-ema --shard-optimizer --json"
    whole = state_of(tiny, result_of(tiny.run(flags, "--device tpu", env=STRICT_TPU)))
    # The second time, one host has the programs in its cache, and the other does not.
    for caches in ("ab", "ac"):
        pod = state_of(tiny, first_result(start_pod(tiny, 2, flags, caches=caches)))
        assert max(relative_error(pod[name], whole[name]) for name in whole) < 1e-4


def test_a_pod_with_sharded_weights_trains_as_one_host_does_without(tiny):
    flags = f"train data {TINY} --model tiny_blocks --opt sgd -b 4 --epochs 2 --model-ema --json"
    whole = state_of(tiny, result_of(tiny.run(flags, "--device tpu", env=STRICT_TPU)))
    pod = state_of(tiny, first_result(start_pod(tiny, 2, flags + " --shard-weights")))
    assert max(relative_error(pod[name], whole[name]) for name in whole) < 1e-4


def test_the_self_test_passes_on_hosts_and_on_a_pod(sculler):
    for hosts in (
        start_hosts(sculler, 2, "devices --self-test --json --num-devices 2"),
        start_pod(sculler, 2, "devices --self-test --json"),
    ):
        claims = first_result(hosts)["self_test"]
        assert "partly sharded" in claims["checkpoint"]
        assert list(claims) == [
            "transfers",
            "collectives",
            "bfloat16",
            "attention",
            "grouped_convolutions",
            "shapes",
            "training",
            "checkpoint",
        ]


def test_callbacks_talk(tiny):
    for host in start_hosts(tiny, 3, "train data", TINY, "-b 4 --epochs 1 --act talk"):
        assert "heard 2 1 1 0" in host.finish().stderr


def ends_of(hosts):
    return {line for host in hosts for line in host.written().splitlines() if line.startswith("ended at")}


def test_a_cancel_on_one_host_of_four_ends_all_cleanly(tiny):
    hosts = start_hosts(tiny, 4, LONG, "--act cancel --act-rank 2 --act-update 9 --json")
    result = first_result(hosts)
    assert len(result["epochs"]) in (2, 3)
    assert len(ends_of(hosts)) == 1
    assert (tiny.folder / result["output"] / "last.safetensors").exists()


def test_a_cancelled_epoch_is_validated_and_the_next_follows(tiny):
    hosts = start_hosts(
        tiny, 2, "train data", TINY, "-b 1 --epochs 2 --act cancel-epoch --act-rank 1 --log-interval 1 --json"
    )
    result = first_result(hosts)
    assert ["eval_top1" in row for row in result["epochs"]] == [True, True]
    assert result["log"].count("Train: 0") < 12 < 32 == result["log"].count("Train: 1")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_one_host_stops_all_on_one_step_and_saves(tiny, number):
    flags = f"train data {TINY} -b 1 --epochs 6 --log-interval 1 --pause-ms 15 --act none --json"
    hosts = start_hosts(tiny, 2, flags, "--resume auto")
    hosts[0].await_log("Train: 0 [   3")
    hosts[1].send_signal(number)
    assert [host.finish().returncode for host in hosts] == [128 + number] * 2
    assert len(ends_of(hosts)) == 1
    assert len(json.loads(hosts[0].written(0))["epochs"]) < 6

    resumed = first_result(start_hosts(tiny, 2, flags, "--resume auto"))
    assert "Resuming at epoch" in resumed["log"]
    assert_identical(state_of(tiny, resumed), state_of(tiny, first_result(start_hosts(tiny, 2, flags))))


def assert_all_fail(hosts, message, status=1, seconds=60):
    for host in hosts:
        done = host.finish(seconds)
        assert (done.returncode, message in done.stderr) == (status, True), done.stderr


@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize(
    ("number", "fate"), [(signal.SIGKILL, "has died"), (signal.SIGSTOP, "has been silent for 4 s")]
)
def test_a_dead_or_stopped_host_is_named(tiny, victim, number, fate):
    hosts = start_hosts(tiny, 3, LONG, env=IMPATIENT)
    hosts[0].await_log("Epoch 1")
    lost = hosts.pop(victim)
    lost.send_signal(number)
    assert_all_fail(hosts, fate)
    assert all(f"host {victim} (" in host.written() for host in hosts)
    lost.kill()


def test_a_partition_ends_both_sides(tiny):
    with Network(2) as network:
        places = zip(variables(2, "10.7.0.1:20000"), network.hosts, strict=True)
        hosts = [tiny.start(LONG, env=own | IMPATIENT, under=place) for own, place in places]
        hosts[0].await_log("Epoch 1")
        network.cut_off(1)
        assert_all_fail(hosts, "it is stopped, or cut off")
    assert ["host 1 (" in hosts[0].written(), "host 0 (10.7.0.1)" in hosts[1].written()] == [True, True]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        ("throw", "a callback threw"),
        ("sleep", "has kept the others waiting"),
        ("own-barrier", "'saving alone'"),
    ],
)
def test_a_host_that_goes_its_own_way_is_named(tiny, act, message):
    hosts = start_hosts(tiny, 2, LONG, "--act-rank 1 --act", act, env={"SCULLER_STALL_TIMEOUT": "8"})
    assert_all_fail(hosts, message)
    assert "host 1 (" in hosts[0].written()


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("train data --seed 7", "host 0 has 'seed: 42'"),
        ("train other", "the hosts differ in their data"),
        ("train absent", "absent"),
    ],
)
def test_hosts_must_agree(tiny, second, message):
    write_idx(tiny.folder / "other", train=63, t10k=17)
    commands = zip(("train data", second), variables(2), strict=True)
    assert_all_fail([tiny.start(command, TINY, env=own) for command, own in commands], message, status=2)


def test_a_run_that_diverges_ends_alike_on_every_host(tiny):
    hosts = start_hosts(tiny, 3, "train data --model tiny --opt sgd --lr 1e12 -b 4 --epochs 3")
    assert_all_fail(hosts, "diverged", status=3)


def test_a_host_of_the_next_run_does_not_end_this_one(tiny):
    places = variables(2)
    hosts = [tiny.start(LONG, "--pause-ms 20", env=own) for own in places]
    hosts[0].await_log("Train: 0")
    late = places[1] | {"SCULLER_JOIN_TIMEOUT": "1"}
    assert "another run is still there" in tiny.error("devices", env=late, status=1)
    hosts[0].send_signal(signal.SIGTERM)
    assert [host.finish().returncode for host in hosts] == [143, 143]


def test_idle_connections_are_dropped_before_they_use_up_the_first_hosts_files(tiny):
    first, second = variables(2)
    address = ("127.0.0.1", int(first["SCULLER_COORDINATOR"].split(":")[1]))
    waiting = tiny.start("devices --json", env=first, under=("prlimit", "--nofile=200"))
    waiting.await_log("Waiting at")
    with contextlib.ExitStack() as idle:
        for _ in range(300):
            assert idle.enter_context(socket.create_connection(address, timeout=15)).recv(1)
        assert "on 2 hosts" in first_result([waiting, tiny.start("devices", env=second)])["log"]


def test_a_host_that_never_comes_is_named(tiny):
    impatient = variables(3)[0] | {"SCULLER_JOIN_TIMEOUT": "1"}
    assert "host 1, host 2 did not join within 1 s" in tiny.error("train data", env=impatient, status=1)


def test_the_port_is_only_where_it_must_be_and_only_for_the_job(tiny):
    first, second = variables(2)
    port = int(first["SCULLER_COORDINATOR"].split(":")[1])
    waiting = tiny.start("devices --json", env=first)
    waiting.await_log("Waiting at")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", port))
    with socket.create_connection(("127.0.0.1", port)) as stranger:
        stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
        time.sleep(0.1)
    assert "another token" in tiny.error("devices", env=second | {"SCULLER_TOKEN": "wrong"})
    assert "on 2 hosts" in first_result([waiting, tiny.start("devices", env=second)])["log"]
