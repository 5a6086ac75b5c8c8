"""`osdc demo`."""

import click

from osdc.cli import output
from osdc.cli.commands.sandbox import print_logs
from osdc.cli.options import format_option


@click.command()
@format_option()
def demo(output_format: str) -> None:
    """Run an example fleet and a real workflow on this machine."""
    import signal

    from osdc.cli import demo as story
    from osdc.model import wording
    from osdc.sandbox import lifecycle

    # So that `timeout` and CI leave as little behind as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        summary = story.run()
    finally:
        signal.signal(signal.SIGTERM, before)
    real, stand_ins = lifecycle.described(containers=bool(summary.workflow))
    real += "; osdc's deploy and its node compactor"
    if output_format == "json":
        output.print_json(
            {
                "jobs": [job.to_json() for job in summary.jobs],
                "workflow_jobs": [job.to_json() for job in summary.workflow],
                "nodes_launched": summary.launched,
                "nodes_closed": len(summary.closed),
                "nodes_removed": summary.removed,
                "seconds": round(summary.seconds, 1),
                "real": real,
                "stand_ins": stand_ins,
            }
        )
        return
    nodes = ", ".join(f"{count} x {name}" for name, count in sorted(summary.launched.items()))
    longest = max(job.waited or 0 for job in summary.jobs)
    click.echo()
    print_logs(summary.workflow)
    workflow, up, job_flags = "not run, since no container can run here", "up", "--count 5 --wait"
    if summary.workflow:
        ends = (f"`{job.title}` exited with {job.exit_code}" for job in summary.workflow)
        workflow = f"{' and '.join(ends)}, as meant, in real containers"
        up, job_flags = "up --containers", "--run 'echo hello'"
    click.echo(
        f"Workflow   {workflow}\n"
        f"Jobs       {len(summary.jobs)} succeeded, all pretend; longest wait {longest:.1f} s\n"
        f"Nodes      {summary.launched.total()} launched ({nodes}), {summary.removed} removed\n"
        f"Compactor  closed {wording.count(len(summary.closed), 'surplus node')} to new pods\n"
        f"Real       {real}\n"
        f"Stand-ins  {stand_ins}\n"
        "           Nothing reached AWS or GitHub.\n\n"
        "Now with a project of your own:\n"
        "  osdc init my-fleet && cd my-fleet\n"
        f"  osdc sandbox {up} && osdc --sandbox deploy {story.CLUSTER}\n"
        f"  osdc sandbox jobs {summary.jobs[-1].scale_set} {job_flags}"
    )


SECTION = "Try it locally"
COMMANDS = (demo,)
