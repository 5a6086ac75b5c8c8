import csv

from osdc.model import instances
from scripts import refresh_catalogue


def test_the_ec2_api_gives_the_rows_that_we_ship(aws, tmp_path):
    refresh_catalogue.refresh(["us-east-1"], tmp_path / "table.csv")
    lines = (tmp_path / "table.csv").read_text().splitlines()
    assert lines[1].startswith("# Refreshed from the EC2 API in us-east-1")
    rows = {row[0]: row for row in csv.reader(lines[3:])}
    assert rows.keys() >= instances.catalogue().keys()
    described = aws.client("ec2").describe_instance_types(
        InstanceTypes=["p4d.24xlarge", "m7g.metal", "d2.xlarge"]
    )
    for found in described["InstanceTypes"]:
        name = found["InstanceType"]
        assert rows[name] == list(map(str, refresh_catalogue.instance_type(found)))
        assert rows[name] == list(map(str, instances.catalogue()[name]))
