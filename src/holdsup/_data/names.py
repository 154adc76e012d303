"""What the names of columns, arms and run folders suggest."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from holdsup._errors import HoldsupError, unknown
from holdsup._text import listed


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Column names, in the normalised form that `kind` returns.
SURE_ARMS = _set("arm method variant algorithm algo condition treatment approach")
ARMS = SURE_ARMS | _set(
    "group model model_name optimizer optimiser experiment config agent system classifier "
    "classifier_name"
)
SEEDS = _set("seed seeds random_seed random_state rng_seed")
TASKS = _set(
    "task tasks task_name task_id dataset datasets dataset_name dataset_id data_set env env_id "
    "env_name environment benchmark game problem split"
)
PHASES = _set("split phase mode stage subset")
STATES = _set("state status")
_STEP_ORDER = (  # the finest unit first
    "step steps timestep timesteps update updates iteration iter iters episode epoch epochs round"
)
_OF_STEPS = _set("global total num n train training env current seen")
AMOUNTS = ("tokens", "samples", "frames")  # columns that may count steps, or may be scores
STEPS_OR_RUNS = _set("iteration iter round")
RUN_NAMES = _set("run run_id run_name name trial trial_id rep repeat replicate fold")
TRIALS = _set("number trial trial_id trial_number")
EXAMPLES = {
    f"{x}{end}" for x in _set("example item question doc prompt") for end in ("", "_id", "_idx")
}
ROW_NUMBERS = _set("id index idx number unnamed_0 column_1")
IDS = RUN_NAMES | ROW_NUMBERS
SETTINGS = _set("lr learning_rate weight_decay wd batch_size bs momentum dropout")
MEANS = _set("mean average avg")
DEVIATIONS = _set("std sd stdev stddev")
STANDARD_ERRORS = _set("se sem stderr")
COUNTS = _set("n count runs seeds n_runs n_seeds num_runs num_seeds")
DERIVED = _set("diff difference delta n count") | MEANS | DEVIATIONS
COMMITS = _set("commit sha revision git_commit commit_hash")
BOOKKEEPING = _set(
    "batch notes note comment user tags sweep created updated date timestamp wall_time start_time "
    "end_time source_type source_name hostname host gpu commit hp_metric device local_rank"
)
TRACKER_TIMES = _set("runtime duration")

# Cell values.
LOST = _set("crashed crash failed fail error killed interrupted timeout pruned")
PENDING = _set("running scheduled pending waiting queued preempted preempting")
UNSET = "no"  # The arm that lacks the flag "ema" is called "no ema".
SUMMARIES = _set("total totals overall mean average avg median std stdev sd") | {"grand total"}
STATISTICS = SUMMARIES | COUNTS | DEVIATIONS | STANDARD_ERRORS | _set("min max var 25% 50% 75%")
_BASELINES = _set("baseline base control reference vanilla default original")
_IDEAS = _set("idea ours proposed treatment new")

_LOWER = _set(
    "loss losses error errors err mse rmse mae mape nll perplexity ppl wer cer fid bpb bpc xent "
    "crossentropy logloss regret cost time seconds latency runtime duration"
)
_HIGHER = _set(
    "acc accuracy reward return returns f1 auc auroc precision recall bleu rouge success"
)
# Words that cancel a word in `_LOWER`, as in "test_time_accuracy" and "loss_reduction".
_DOUBTFUL = _HIGHER | _set(
    "score likelihood psnr ssim map iou throughput speedup neg negative minus inverse reduction "
    "improvement gain drop decrease saved saving savings survival alive"
)
_SPLITS = _set("train training val valid validation dev eval test")
# Words that qualify a metric's name, as in "best_val_loss".
_OF_METRICS = _SPLITS | _set("best final last mean avg total per epoch step top s ms gb")
_MEASURES = (
    _LOWER | _HIGHER | _set("score top1 top5 psnr ssim iou memory flops hit hits r2 ndcg mrr")
)
# Losses that may also name an arm trained with them.
_OBJECTIVES = _set("mse rmse mae nll xent crossentropy logloss")
# Columns of a benchmark table that are not tasks, such as "Params (M)", and then their units.
_NO_TASKS = SUMMARIES | _set(
    "params param parameters size tokens flops gflops tflops macs gmacs memory mem latency "
    "throughput speed speedup time runtime cost year layers depth width bits rank geomean"
)
_UNITS = _OF_METRICS | _set(
    "k m b t g mb gib h hours min sec x n num no of model trainable active peak gpu inference "
    "macro micro weighted all tasks score acc accuracy"
)
_OF_LABELS = RUN_NAMES | ROW_NUMBERS | _set("job pid port version timestamp")
_OF_PATHS = _set("dir path folder file resume ckpt checkpoint save log uuid hash time elapsed date")
_OF_MACHINES = _set(
    "gpu gpus cpu mem cuda driver device devices host hostname node worker workers master dist "
    "logging wandb slurm"
)
_OF_TUNING = _set("lr wd decay dropout momentum warmup beta1 beta2 smoothing")
_PARAMETER = re.compile(r"(params?|hparams|config|args)[./_ ]", re.IGNORECASE)
_SEED_IN_NAME = re.compile(r"[-_=,. ]*(?<![a-z])seed[-_= ]?(\d+)", re.IGNORECASE)


def key(text: str) -> str:
    """Normalise a text for comparison: its Unicode form, letter case and trailing dots."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(". ")


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


@lru_cache(maxsize=4096)
def kind(column: str) -> str:
    """A column's name without its tracker's prefix: "params.Random Seed" is "random_seed"."""
    return "_".join(words(re.split(r"[./](?=\D)|(?i:^params?[_ ])", column)[-1]))


def step_columns(columns: Sequence[str]) -> list[str]:
    """The columns that count steps, the finest first: "num_updates", but not "best_epoch"."""
    stems = {c: "_".join(w for w in kind(c).split("_") if w not in _OF_STEPS) for c in columns}
    order = [*_STEP_ORDER.split(), *AMOUNTS]
    return sorted((c for c in columns if stems[c] in order), key=lambda c: order.index(stems[c]))


def is_parameter(column: str) -> bool:
    """Whether a column has a tracker's prefix for hyperparameters, as "params.alpha" does."""
    return bool(_PARAMETER.match(column))


def is_hyperparameter(column: str) -> bool:
    """Whether its name alone shows that: "peak_lr" does, and "config.depth" does not."""
    parts = kind(column).split("_")
    is_named = any(f"_{kind(column)}".endswith(f"_{name}") for name in SETTINGS)
    return (is_named or bool(_OF_TUNING & {*parts})) and not may_be_result(kind(column))


def may_be_result(column: str) -> bool:
    """Whether a column of numbers may be an outcome of its run, as "best_epoch" is."""
    return bool({*words(column)} & (_MEASURES | _set("best final last stop stopped")))


def is_setting(column: str) -> bool:
    is_label = kind(column) in IDS | SEEDS | BOOKKEEPING or "seed" in words(column)
    is_label |= kind(column).rpartition("_")[2] in _OF_LABELS | _OF_PATHS  # as "run_index"
    is_label |= bool(_OF_MACHINES & {*words(column)})
    return is_hyperparameter(column) or (is_parameter(column) and not is_label)


def may_be_metric(column: str) -> bool:
    others = TASKS | STATES | BOOKKEEPING | IDS | SETTINGS
    is_input = "seed" in words(column) or column.startswith(("params.", "config.", "time/"))
    return not (kind(column) in others or is_input or step_columns([column]))


def is_metric(name: str) -> bool:
    """Whether it names a metric and nothing else: "val_loss" does, and "ema_loss" does not."""
    found = {word for word in words(name) if not word.isdigit()}
    return found <= _MEASURES | _OF_METRICS and bool(found & (_MEASURES | _SPLITS))


def may_be_task(name: str) -> bool:
    """Whether a column may be a benchmark task. "Params (M)" and "Macro avg." are not."""
    found = {word for word in words(name) if not word.isdigit()}
    return not (found & _NO_TASKS and found <= _NO_TASKS | _UNITS)


def names_split(name: str) -> bool:
    return bool(_SPLITS & set(words(name)))


def names_held_out(name: str) -> bool:
    return bool((_SPLITS - {"train", "training"}) & set(words(name)))


def may_be_arm(name: str) -> bool:
    """Whether a column may be an arm: "mae" may be a training loss, and "test" a treatment."""
    found = set(words(name))
    is_objective = bool(found & _OBJECTIVES) and not found & _SPLITS
    return not is_metric(name) or is_objective or found == {"test"}


def without_metric(name: str) -> list[str]:
    return [word for word in words(name) if word not in _MEASURES | _SPLITS]


def lower_is_better(metrics: Iterable[str]) -> bool:
    """Whether each of these names leaves no doubt that less is better."""
    found = [
        set(words(m.lower().replace("cross_entropy", "xent"))) | set(words(m)) for m in metrics
    ]
    return all(each & _LOWER and not each & _DOUBTFUL for each in found)


def higher_is_better(metric: str) -> bool:
    """Whether this name leaves no doubt that more is better."""
    found = set(words(metric))
    return bool(found & _HIGHER) and not found & (_LOWER | _DOUBTFUL - _HIGHER)


def likely_baselines(arms: Sequence[str]) -> list[str]:
    if exact := [arm for arm in arms if key(arm) == "baseline"]:
        return exact
    return [arm for arm in arms if _sounds_like_baseline(arm)]


def _sounds_like_baseline(arm: str) -> bool:
    # "base_30" and "Adam (baseline)" are baselines; "control_variates" and "baseline+ema" are not.
    parts = [word for word in words(arm) if not word.isdigit()]
    if len(parts) == 1:
        return parts[0] in _BASELINES
    return "baseline" in parts and "+" not in arm and not {"no", "with", "without"} & set(parts)


def choose_baseline(arms: Sequence[str], given: str | None) -> str:
    if given is not None:
        alike = [given] if given in arms else [arm for arm in arms if key(arm) == key(given)]
        if len(alike) != 1:
            raise unknown("arm", given, arms)
        return alike[0]
    likely = likely_baselines(arms)
    likely = likely or [arm for arm in arms if arm.startswith(f"{UNSET} ")]
    if not likely and len(arms) == 2:
        likely = [arm for arm in arms if key(arm) not in _IDEAS]
    if len(likely) != 1:
        raise HoldsupError(
            f"Which arm is the baseline? Give --baseline with one of: {listed(arms)}."
        )
    return likely[0]


def split_seed(name: str) -> tuple[str, str]:
    """The rest of a run's name, and its seed if it states one: "ema/seed_3" is ("ema", "3")."""
    if not (match := _SEED_IN_NAME.search(name)):
        return name, ""
    rest = name[: match.start()] + name[match.end() :]
    return rest.replace("//", "/").strip("-_=,. /"), match[1]
