# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The phases of a job. run_job.py says in which order they run, and when.

Each gets the job's state, and returns it with what the phase has learnt. It adds what went wrong to the job's outcome,
or raises. The real work is done in the folder of each feature.
"""

from __future__ import annotations

from contextlib import nullcontext, suppress
from functools import partial

from .._base import errors
from .._base.files.pack import directories
from .._base.text.display import quoted
from .._base.workspace import REPO, WORKSPACE
from .._core.engine.engine import Engine, in_parallel
from .._core.ledger import Ledger
from .._core.report.outcome import Outcome
from .._core.resources import listing
from .._core.stop import stop_containers
from .._sandbox.container.accounts import file_owner
from .._sandbox.container.container_spec import describe_sidecar, service_name
from .._sandbox.disk.watch import DiskWatch
from .._sandbox.provision import check_new_sandbox, create_new_sandbox, obtain_images
from .._sandbox.services.monitor import dead_sidecars, service_output
from .._sandbox.start import finish_sidecars
from .._sandbox.step.command_run import require_running
from .cache.cache_spec import Restored
from .job import JobState
from .kept_shell import shell_command
from .steps import StepsRun, hidden_in_services, job_variables

_SECONDS_AFTER_CANCELLATION = 2


def check_paths(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    sources = []
    for source in state.job.sources:
        from .source.copy import describe_source

        sources.append(describe_source(engine, source))
    outcome.warnings += [warning for each in sources for warning in each.warnings]
    if state.job.dest and state.job.fetch:
        state.job.dest.require_usable(partial(engine.check, "get-archive", ""))
    return state._replace(sources=sources)


def check_sandbox(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    """Stand in for the whole job in check mode. This look at the engine is then the closing check."""
    check_new_sandbox(engine, state.instance, state.job.sandbox)
    outcome.changed = True
    outcome.confirm()
    return state


def begin_log(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    job = state.job
    details = [f"Image: {job.sandbox.main.image}"]
    details += [f"Source: {each.repository.version} of {each.repository.url}" for each in filter(None, [job.clone])]
    job.log.begin(job.sandbox.name, state.instance.id[:8], details)
    return state


def begin_run(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    """Refuse a name that is in use, as dest's files then belong to a job that runs or was kept. Else tell dest."""
    try:
        engine.connect()
        state.instance.refuse_others(engine)
    except errors.EngineError as error:
        outcome.record(error)
    if not state.job.dest:
        return state
    state.job.dest.begin_run(partial(engine.next_phase().check, "get-archive", ""), state.job.replaced_in_dest)
    return state._replace(has_begun=True)


def pull_images(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    state.job.load_images(engine, ledger, state.instance)
    images = obtain_images(engine, ledger, state.instance, state.job.sandbox, outcome)
    return state._replace(images=images, job=state.job._replace(steps=state.job.steps_on(images, state.job.steps)))


def run_setup(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    if not state.job.setup:
        return state
    from .setup.prepare import prepare_image

    prepared = prepare_image(engine, ledger, state.job.sandbox, state.job.setup, state.images)
    if prepared.value.image:
        state.job.log.tell(f"The setup's image was {'reused' if prepared.value.reused else 'made'}.")
    return state._replace(prepared=outcome.include(prepared))


def create_sandbox(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    prepared = state.prepared.found if state.prepared else None
    made = create_new_sandbox(engine, ledger, state.instance, state.job.sandbox, state.images, prepared, outcome)
    return state._replace(containers=made.containers, user_namespace=made.user_namespace)


def hand_over_checkout(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    """Give the checkout's own volume to the job's user. Podman reaches a nested volume only once its container runs."""
    if state.job.sandbox.project_dir and not engine.traits.keeps_owner_of_empty_volume:
        main = state.sandbox.main
        with listing.noticing_removal(engine, main):
            owner = file_owner(engine, main.resource, main.labels[ledger.keys.user])
            engine.put_archive(main.resource, REPO, [directories(["."], owner.uid, owner.gid)])
    return state


def watch_disk(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    with listing.noticing_removal(engine, state.sandbox.main):
        watch = DiskWatch(engine, ledger, state.sandbox)
    watch.start()
    return state._replace(disk_watch=watch)


def restore_caches(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    restored, engine = [], engine.guarded_by(state.disk.check)
    with outcome.catching():
        for cache in state.job.caches:
            if not cache.restore:
                restored.append(Restored())
            elif not outcome.has_errors:
                from .cache.restore import restore_cache

                restored.append(outcome.include(restore_cache(engine, ledger, state.sandbox.main, cache)))
                found = f"restored from {quoted(restored[-1].key)}" if restored[-1].key else "not restored"
                state.job.log.tell(f"The cache {quoted(cache.key)} was {found}.")
    return state._replace(restored=restored)


def choose_source_time(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    """To make, a source that is older than a cached build would look as if it had been built already."""
    if any(each.key for each in state.restored) and (state.job.clone or state.job.sources):
        from .cache.restore import time_after_restore

        return state._replace(source_time=time_after_restore(engine, state.sandbox.main))
    return state


def clone_repository(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    if not state.job.clone:
        return state
    spec, main = state.job.sandbox, state.sandbox.main
    from .git.clone import clone

    cloned = clone(engine, ledger, spec, main, state.images[spec.proxy.image], state.job.clone, state.source_time)
    return state._replace(checkout=outcome.include(cloned))


def copy_sources(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    for source, info in zip(state.job.sources, state.sources):
        if not outcome.has_errors:
            from .source.copy import copy_into
            from .transfer import Route

            route = Route(engine.guarded_by(state.disk.check), ledger, state.sandbox.main)
            # The names in a pipeline's archives start at the workspace, even where the checkout is another volume.
            dest = WORKSPACE if state.job.sandbox.project_dir else REPO
            outcome.include(copy_into(route, source, info, dest, state.source_time))
    return state


def fill_registry(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    with listing.noticing_removal(engine, state.sandbox.main):
        state.job.fill_registry(engine.guarded_by(state.disk.check), ledger, state.sandbox)
    return state


def enforce_disk_limit(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    state.disk.begin_commands(engine, may_be_over_limit=False)
    state.disk.check()
    return state


def wait_for_sidecars(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    sandbox = state.sandbox
    if not sandbox.sidecars:
        return state
    with outcome.catching(), listing.noticing_removal(engine, sandbox.main):
        main, *sidecars = in_parallel(engine.inspect, [sandbox.main.resource, *sandbox.sidecars])
        # If the sandbox has stopped, its services have too. Report the sandbox, not a service.
        require_running(ledger.keys, main)
        watched = engine.guarded_by(state.disk.check)
        finish_sidecars(
            watched, ledger.keys, sandbox._replace(main=main), sidecars, state.job.sandbox, state.job.log.tell
        )
    awaited = ", ".join(describe_sidecar(each.labels[ledger.keys.role]) for each in sandbox.sidecars)
    if outcome.has_error(errors.TimedOut):
        outcome.problems.append(f"No step was run. The job was waiting for these to be ready: {awaited}.")
    elif outcome.has_error(errors.VerificationFailed):
        outcome.record(errors.SidecarFailed(f"No step was run, as these could not be verified: {awaited}."))
    return state


def run_job_steps(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    variables = job_variables(state.checkout, state.job.sandbox.main.env)
    to_run = [each._replace(command=each.command._replace(defaults=variables)) for each in state.job.steps]
    with ledger.running(state.sandbox.to_stop()):
        steps = outcome.include(
            StepsRun(engine, ledger, state.job.sandbox, to_run, state.images, state.sandbox, state.disk).run()
        )
    return state._replace(steps=steps, containers=steps.sandbox)


def note_timeout(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    return state._replace(is_out_of_time=engine.deadline.passed())


def end_disk_watch(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    state.disk.end()
    state.disk.check()
    return state


def report_dead_sidecars(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    """Explain a job that has failed before its first step, unless the cause is plain already."""
    if not (outcome.is_cut_short or outcome.engine_silent or outcome.has_error(errors.PreconditionFailed)):
        hidden = hidden_in_services(state.job.sandbox, state.job.steps)
        with suppress(errors.EngineError):
            for dead in dead_sidecars(engine.next_phase(), ledger.keys, state.sandbox.sidecars, hidden, ()).values():
                outcome.record(errors.SidecarFailed(dead.sentence, dead.quote))
    return state


def stop_sandbox(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    """Stop the sandbox if files are to be read from it, so that no background process can change them meanwhile."""
    reads_files = state.job.fetch or any(each.save for each in state.job.caches)
    if reads_files and not (outcome.remaining or (state.steps and state.steps.stopped)):
        outcome.include(stop_containers(engine, state.sandbox.to_stop()))
    return state


def fetch_job_artifacts(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    if not state.job.fetch:
        return state
    from .transfer import Route

    route = Route(engine, ledger, state.sandbox.main._replace(alive=bool(outcome.remaining)))
    return state._replace(fetched=outcome.include(state.job.fetch(route, outcome.has_errors)))


def remove_earlier_run(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    """Clear dest for a job that has fetched nothing, or not to the end. Any other has done so with its fetch."""
    if state.job.dest:
        # After a cancellation the controller may be gone, and the teardown must not wait for it.
        is_cancelled = bool(engine.cancellation.reason)
        seconds = max(engine.deadline.left(), engine.api_timeout)
        clock = engine.cleanup_phase(_SECONDS_AFTER_CANCELLATION) if is_cancelled else engine.next_phase(seconds)
        with suppress(errors.SandboxError) if is_cancelled else nullcontext():
            outcome.changed |= state.job.dest.remove_earlier_run(partial(clock.check, "get-archive", ""))
    return state


def save_caches(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    caches = zip(state.job.caches, state.restored)
    to_save = [(cache, restored) for cache, restored in caches if cache.is_saved(job_failed=outcome.has_errors)]
    ran = [(each.name, each.outcome.value) for each in (state.steps.steps if state.steps else [])]
    killed = [name for name, result in ran if result.was_killed or result.stopped]
    if to_save and killed:
        outcome.warnings.append(f"No cache was saved, as the step {quoted(killed[0])} was killed, maybe in mid-write.")
        return state
    saved_keys = []
    with outcome.catching():
        for cache, restored in to_save:
            from .cache.save import save_cache

            saved = save_cache(engine, ledger, state.sandbox.main, cache, restored)
            if outcome.include(saved):
                saved_keys.append(cache.key)
                state.job.log.tell(f"The cache {quoted(cache.key)} was saved.")
            if saved.has_errors:
                break
    return state._replace(saved_keys=saved_keys)


def read_service_output(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    services = [each for each in state.sandbox.sidecars if service_name(each.labels[ledger.keys.role])]
    hidden = hidden_in_services(state.job.sandbox, state.job.steps)
    outputs = in_parallel(lambda each: service_output(engine.next_phase(), ledger.keys, each, hidden), services)
    for each in outputs:
        state.job.log.tell(
            f"The service {each.name} " + ("ended its output with:" if each.output else "had no output.")
        )
        state.job.log.quote(errors.Quote(each.name, each.output.splitlines()))
    return state._replace(services=outputs)


def keep_sandbox(engine: Engine, ledger: Ledger, state: JobState, outcome: Outcome[None]) -> JobState:
    """Keep the sandbox if it is seen to be there and stopped. Otherwise the ledger removes it after all."""
    stopped = stop_containers(engine, state.sandbox.to_stop())
    if stopped.failed:
        outcome.include(stopped)
        return state
    listed = listing.list_resources(engine.cleanup_phase(), state.instance.scope.identity_labels).require_complete()
    if not any(each.id == state.sandbox.main.id and each.state != "removing" for each in listed):
        raise errors.SandboxRemoved
    ledger.keep(state.instance, stopped)
    return state._replace(kept=listed, shell_command=shell_command(engine, ledger.keys, state.sandbox))
