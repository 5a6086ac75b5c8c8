"""A tiny project whose answers can be worked out by hand, and ways to run it."""

from dataclasses import replace

from osdc.capacity import prices, setup
from osdc.capacity.load.kinds import Job, Trace
from osdc.capacity.setup import Timings
from osdc.capacity.simulation.run import Experiment, Faults, simulate
from osdc.model.arc.job_needs import JobNeeds
from osdc.model.kube.pods import Template
from osdc.modules import registry
from tests.support import projects

CLUSTERS = """\
clusters:
  east:  # The only one.
    region: us-east-1
    cluster_name: acme-east
    modules: [karpenter, arc, nodepools, bin-pack-scheduler, keda, arc-runners]
    base: {base_node_instance_type: m7i.4xlarge}
    node_compactor: {enabled: false}
    nodepools:
      cpu_consolidate_after: 5m  # Long enough for a retry.
    arc-runners:
      github_config_url: https://github.com/acme
      github_secret_name: acme-app
      runner_name_prefix: ac-
      scheduler_name: bin-pack-scheduler
"""
RUNNER_POD_FLEET = """\
fleet:
  name: c7i-runner
  arch: amd64
  instances:
    - {type: c7i.12xlarge, weight: 100, node_disk_size: 200}
"""
JOB_FLEET = """\
# The jobs' nodes.
fleet:
  name: m7i
  arch: amd64
  instances:
    - type: m7i.12xlarge
      weight: 100  # Five small jobs, or a large one and two small.
      node_disk_size: 950
    - type: m7i.24xlarge
      weight: 50
      node_disk_size: 1900
"""
JOB_NODE_PRICE, RUNNER_NODE_PRICE = 2.4192, 2.142

ROUND = Timings(
    batch=10,
    launch=100,
    startup_taints=20,
    git_cache_sync=0,
    image_pull=300,
    quickest_pull_share=1,
    runner_image_pull=15,
    runner_start=5,
    termination=60,
    prepare_timeout=1500,
)
"""A node takes 130 s: a first job has its runner at 150 s, a node at 280 s, and runs at 580 s."""


def runner_file(name, vcpu, memory, more=""):
    return (
        f"runner:\n  name: {name}\n  instance_type: m7i.12xlarge\n"
        f"  vcpu: {vcpu}\n  memory: {memory}\n{more}"
    )


def write_project(root):
    projects.create(root, "clusters.yaml", CLUSTERS)
    projects.create(root, "pools/c7i-runner.yaml", RUNNER_POD_FLEET)
    projects.create(root, "pools/m7i.yaml", JOB_FLEET)
    projects.create(root, "runners/small.yaml", runner_file("small", 8, "30Gi"))
    projects.create(root, "runners/large.yaml", runner_file("large", 30, "100Gi"))
    return root


def setup_of(root, timings=ROUND):
    built = setup.build(registry.load_project(root), "east", prices.read_prices())
    return replace(built, timings=timings or built.timings)


def with_runners(built, packs=None, **changes):
    def changed(runner):
        needs, worker = runner.needs, runner.needs.worker
        if packs is not None:
            scheduler = {"schedulerName": "bin-pack-scheduler" if packs else ""}
            worker = replace(worker, template=Template(worker.template.spec | scheduler))
        return replace(runner, needs=JobNeeds((*needs.helpers, worker)), **changes)

    return replace(built, runners=tuple(map(changed, built.runners)))


def trace(*jobs):
    return Trace(tuple(sorted(Job(*job) for job in jobs)))


def play(built, *jobs, seed=0, days=30, **faults):
    return simulate(Experiment(built, trace(*jobs), days, seed, Faults(**faults)))


def nodes_at(outcome, time):
    return [sample.nodes for sample in outcome.timeline if sample.time <= time][-1]
