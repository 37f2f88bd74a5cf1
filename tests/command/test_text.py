from digit_strings import write_digit_strings

DATA = "strings --labels strings/texts.csv"


def test_crnn_learns_to_read_with_one_compile_of_each_step(sculler, tmp_path):
    write_digit_strings(tmp_path / "strings", train=3000, validation=100, longest=3)
    result = sculler(
        "train", DATA, "--model crnn --input-size 1 16 48 --epochs 3 -b 16 --preset text --lr 1e-2"
    )
    assert (result["compiles"], "Preset text" in result["log"]) == (2, True)
    assert result["best_metric"] == min(row["eval_cer"] for row in result["epochs"]) < 20

    best = f"--checkpoint {result['output']}/model_best"
    assert sculler("validate", DATA, best)["cer"] == result["best_metric"]
    truth = dict(line.split(",") for line in (tmp_path / "strings/texts.csv").read_text().split())
    read = sculler("predict strings --fullname", best)["predictions"]
    assert sum(row["label"] == [truth[row["filename"]]] for row in read) > 60
    probe = sculler(
        "train", DATA, f"--probe --train-num-samples 300 --pretrained-path {result['output']}/model_best"
    )
    assert probe["best_metric"] < 20
    assert "have no transcripts" in sculler.error("train strings --model crnn")
