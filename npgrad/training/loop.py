"""The training loop: collect, update, test the target, log, save."""

from dataclasses import replace

from npgrad.base.timing import Clock, measure_phases
from npgrad.envs.collector import Collector
from npgrad.training.callback import Callback, invoke_callback
from npgrad.training.checkpoint import Checkpointer
from npgrad.training.config import Config
from npgrad.training.early_stopping import EarlyStopping
from npgrad.training.evaluator import Evaluation, Evaluator
from npgrad.training.options import TrainOptions
from npgrad.training.recorder import Recorder, sample_observations
from npgrad.training.run import Run
from npgrad.training.update import run_update


def run_training_loop(
    config: Config,
    collector: Collector,
    evaluator: Evaluator,
    checkpointer: Checkpointer,
    callback: Callback | None,
    clock: Clock,
) -> None:
    """Train `checkpointer.run` until it ends, keeping it current after every update."""
    run, options = checkpointer.run, config.training
    early_stopping = EarlyStopping(options.target_return, evaluator)
    recorder = Recorder(config, collector)
    while run.status == "running":
        with measure_phases() as phase_seconds:
            request = config.get_algorithm(run.steps).request(run.steps)
            rollout = collector.collect(run.policy, run.theta, **request)
            run, result = run_update(config, run, rollout)
        result = result._replace(report=replace(result.report, seconds=phase_seconds))
        run = replace(
            run,
            status="finished" if run.steps >= options.steps else "running",
            steps_under_way=collector.steps_under_way,
            observation_sample=sample_observations(rollout.obs),
            evaluation=None,
            is_stochastic_better=None,
        )

        average = recorder.update_average(rollout.episodes, run.steps)
        stopping_state, test = early_stopping.test_if_due(
            run, rollout.episodes, average.recent_return
        )
        run = replace(run, stopping_state=stopping_state, seconds=clock.seconds)
        if test and test.passed:
            run = _apply_confirmation(run, test.evaluation, options)

        record = recorder.create_record(run, result, average, test)
        run.history_log.append(record)
        checkpointer.run = run
        with clock.pause():
            if (
                callback
                and invoke_callback(callback, run, result, record)
                and run.status == "running"
            ):
                run = checkpointer.run = replace(run, status="stopped")
        checkpointer.save_if_due()

    if run.evaluation is None and options.eval_episodes != 0:
        run = _add_final_evaluation(run, evaluator, options.eval_episodes)
        checkpointer.run = replace(run, seconds=clock.seconds)


def _apply_confirmation(run: Run, confirmation: Evaluation, options: TrainOptions) -> Run:
    """Return `run` with the confirming evaluation's action mode and, by default, its episodes."""
    return replace(
        run,
        status="target_reached" if options.stop_at_target else run.status,
        evaluation=confirmation.episodes if options.eval_episodes is None else None,
        is_stochastic_better=confirmation.stochastic,
    )


def _add_final_evaluation(run: Run, evaluator: Evaluator, episode_count: int | None) -> Run:
    """Evaluate the returned θ, and log the evaluation in the history's last row."""
    steps_before = evaluator.step_count
    episodes, stochastic = evaluator.run_final_evaluation(run, episode_count)
    if run.updates:
        run.history_log.add_final_evaluation(evaluator.step_count - steps_before, stochastic)
    return replace(run, evaluation=episodes, is_stochastic_better=stochastic)
