"""What Towline says to EC2, and with which credentials. No instance boots here."""

import json
import re
import ssl
import subprocess

import pytest
from lab.cluster import PROGRAM, ROOT, eventually
from lab.ec2 import IMAGE, SUBNETS, TEMPLATE, TYPES
from lab.ec2_catalog import ALIEN_IMAGE, ALIEN_TYPE
from lab.ec2_server import aws_time
from lab.queues import FAST

BY_IMAGE = (f"--image={IMAGE}", f"--instance-type={TYPES[0]}")
BY_TEMPLATE = (f"--launch-template={TEMPLATE}",)
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
ROLE = "arn:aws:iam::123456789012:role/"


@pytest.fixture
def ec2(ec2):
    ec2.boots = False
    return ec2


def add(cluster, *flags, verb="add", **options):
    return cluster.run("alloc", verb, "ec2", "--time-limit=10m", "--cpus=1", *flags, **options)


def refusal(cluster, *flags):
    error = add(cluster, *flags, status=1).stderr
    assert cluster.json("alloc", "list") == []
    return error


def check(cluster, *flags):
    add(cluster, *BY_IMAGE, *flags, verb="dry-run")


def write_config(cluster, text, name="config"):
    (cluster.base / ".aws").mkdir(exist_ok=True)
    (cluster.base / ".aws" / name).write_text(text)


def section(name, key):
    return f"[{name}]\naws_access_key_id = {key.id}\naws_secret_access_key = {key.secret}\n"


def test_launch_list_and_terminate_with_moto(cluster, moto):
    image = moto.client.describe_images(Filters=[{"Name": "architecture", "Values": ["x86_64"]}])
    image = image["Images"][0]["ImageId"]
    subnet = moto.client.describe_subnets()["Subnets"][0]["SubnetId"]
    data = {"ImageId": image, "InstanceType": "c5.large"}
    moto.client.create_launch_template(LaunchTemplateName="lab", LaunchTemplateData=data)
    cluster.start_server(env=FAST)
    assert "InvalidAMIID.NotFound" in refusal(cluster, "--image=ami-12345678", BY_IMAGE[1])
    assert "InvalidLaunchTemplateName" in refusal(cluster, "--launch-template=absent")
    assert moto.instances() == []

    cluster.submit_script("true", "--array=1-10")
    routes = {"m5.large": [f"--image={image}", BY_IMAGE[1]], "c5.large": BY_TEMPLATE}
    for queue, (kind, flags) in enumerate(routes.items(), 1):
        add(cluster, *flags, f"--subnet={subnet}", "--max-worker-count=1", "--program=/bin/towline")

        def launched(kind=kind):
            return [each for each in moto.instances() if each["InstanceType"] == kind]

        (instance,) = eventually(launched)
        assert instance["SubnetId"] == subnet
        # A fleet's reply has no address, so this one comes from a list.
        shown = instance["InstanceId"], instance["PrivateIpAddress"]
        eventually(
            lambda q=queue, s=shown: all(x in cluster.run("alloc", "info", q).stdout for x in s)
        )
        cluster.run("alloc", "remove", queue, "--force")
        eventually(lambda: [each["State"]["Name"] for each in launched()] == ["terminated"])


def test_both_routes_carry_every_setting_and_need_just_the_policy(cluster, ec2):
    cluster.start_server(env=FAST)
    cluster.submit_script("true", "--array=1-10")
    flags = [f"--subnet={SUBNETS[1]}", "--spot", "--security-group=sg-1", "--key-name=my key"]
    flags += ["--instance-profile=lab", "--tag=team=a&b = ü", "--max-worker-count=1"]
    for queue, route in enumerate([BY_IMAGE, BY_TEMPLATE], 1):
        add(cluster, *route, *flags)
        (instance,) = eventually(ec2.alive)
        assert (instance.image, instance.type, instance.subnet) == (IMAGE, TYPES[0], SUBNETS[1])
        assert instance.is_spot
        assert instance.tags.keys() == {"towline:owner", "towline:order", "team"}
        assert instance.tags["team"] == "a&b = ü"
        wanted = {
            "SecurityGroupIds": ["sg-1"],
            "KeyName": "my key",
            "IamInstanceProfile": {"Name": "lab"},
            "InstanceInitiatedShutdownBehavior": "terminate",
        }
        assert {name: instance.settings[name] for name in wanted} == wanted
        cluster.run("alloc", "remove", queue, "--force")
        eventually(lambda: not ec2.alive())
    assert list(ec2.templates[TEMPLATE]) == [1]

    manual = (ROOT / "docs/ec2-setup.md").read_text()
    policy = json.loads(re.search(r"```json(.*?)```", manual, re.S)[1])
    allowed = {action for statement in policy["Statement"] for action in statement["Action"]}
    # Tags in a launch take a permission of their own.
    assert allowed == {f"ec2:{call.action}" for call in ec2.calls} | {"ec2:CreateTags"}


@pytest.mark.parametrize("route", [BY_IMAGE, (f"--launch-template={TEMPLATE}:$Latest",)])
def test_a_repeated_launch_is_the_same_request(cluster, ec2, route):
    ec2.page_size = 1
    ec2.add_version(TEMPLATE, KeyName="latest")
    ec2.lose_reply()
    ec2.unlisted_for = 600
    cluster.start_server(env=FAST)
    add(cluster, *route)
    cluster.submit_script("true")
    eventually(lambda: cluster.json("alloc", "info", 1))
    first, again = ec2.calls_of("RunInstances", "CreateFleet")
    assert first == again
    (instance,) = ec2.alive()
    assert instance.settings.get("KeyName") == (None if route == BY_IMAGE else "latest")
    assert list(ec2.templates[TEMPLATE]) == [1, 2]


def test_a_version_that_was_left_behind_goes_with_the_next_launch(cluster, ec2):
    ec2.fail("DeleteLaunchTemplateVersions", "InternalError", 500)
    cluster.start_server(env=FAST)
    add(cluster, *BY_TEMPLATE, "--backlog=2")
    cluster.submit_script("true")
    eventually(lambda: cluster.json("alloc", "info", 1))
    assert list(ec2.templates[TEMPLATE]) == [1, 2]
    cluster.submit_script("true")
    eventually(lambda: len(cluster.json("alloc", "info", 1)) == 2)
    assert list(ec2.templates[TEMPLATE]) == [1]


def test_a_version_that_ec2_does_not_see_yet_is_kept_for_the_repeat(cluster, ec2):
    cluster.start_server(env=FAST)
    add(cluster, *BY_TEMPLATE)
    ec2.fail("CreateFleet", "InvalidLaunchTemplateId.VersionNotFound", times=2)
    ec2.throttle("CreateFleet")
    cluster.submit_script("true")
    eventually(lambda: cluster.json("alloc", "info", 1))
    first, *repeats = ec2.calls_of("CreateFleet")
    assert repeats == [first] * 3
    assert list(ec2.templates[TEMPLATE]) == [1]


def test_flags_that_no_instance_could_use_are_refused(cluster, ec2):
    cluster.start_server()
    for flag, remedy in [
        ("--server-host=http://x", "give only HOST or HOST:PORT"),
        ("--server-host=x:http", "a port from 1 to 65535"),
        ("--server-host=x:65536", "a port from 1 to 65535"),
        ("--server-host=x:0", "a port from 1 to 65535"),
        ("--server-host=:6790", "give one name or address"),
        ("--server-host=6790", "give one name or address"),
        ("--server-host=a,b", "give one name or address"),
        ("--server-host=me@x", "give one name or address"),
        ("--server-host=10.0.0.256", "give one name or address"),
        ("--server-host=0.0.0.0", "an address that the instances can dial"),
        ("--server-host=[::]:1", "an address that the instances can dial"),
        ("--program=./towline", "absolute path of a program in the image"),
        ("--program=~/towline", "absolute path of a program in the image"),
        ("--program=/opt/towline/", "absolute path of a program in the image"),
    ]:
        assert remedy in add(cluster, *BY_IMAGE, flag, status=2).stderr
    assert "must be absolute" in refusal(cluster, *BY_IMAGE, "--work-dir=scratch")
    for flag in ("--work-dir=/mnt", "--input-cache=1GiB"):
        slurm = cluster.run("alloc", "add", "slurm", "--no-dry-run", "-t", "1h", flag, status=1)
        assert "is only for `ec2`" in slurm.stderr


def test_adding_a_queue_tells_what_its_instances_need(cluster, ec2):
    cluster.start_server()
    door = cluster.access()["worker"]
    said = add(cluster, *BY_IMAGE).stderr
    assert f"must reach TCP port {door['port']} of {door['host']}" in said

    def output_of(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    libraries = re.findall(r"lib(?!c\.|m\.)\S+ => (\S+)", output_of("ldd", PROGRAM))
    needs = re.findall(r"GLIBC_2\.(\d+)", output_of("objdump", "-p", PROGRAM, *libraries))
    assert f"needs glibc 2.{max(map(int, needs))} or later" in said
    assert "glibc" not in add(cluster, *BY_IMAGE, "--program=towline").stderr

    for given, way, is_loopback in [
        ("head.invalid", f"{door['port']} of head.invalid", False),
        ("head.invalid:7", "7 of head.invalid", False),
        ("2001:db8::1", f"{door['port']} of [2001:db8::1]", False),
        ("[::1]:7", "7 of [::1]", True),
        ("127.0.1.1:7", "7 of 127.0.1.1", True),
        ("LocalHost:7", "7 of LocalHost", True),
    ]:
        said = add(cluster, *BY_IMAGE, f"--server-host={given}", verb="dry-run").stderr
        assert f"must reach TCP port {way}\n" in said
        assert ("the instance itself" in said) == is_loopback


def test_a_wrong_recipe_fails_with_its_reason(cluster, ec2):
    ec2.add_version("wired", NetworkInterfaces=[{"DeviceIndex": 0}])
    ec2.add_version("wordy", user_data="#!/bin/sh\n" + "#" * 15000)
    cluster.start_server()
    image, kind = BY_IMAGE
    for flags, reason in [
        ([*BY_IMAGE, "--region=eu-north-9"], "scoped to a valid region"),
        ([*BY_IMAGE, "--region=example.org/"], "region"),
        (["--image=ami-12345678", kind], "InvalidAMIID.NotFound"),
        ([f"--image={ALIEN_IMAGE}", f"--instance-type={ALIEN_TYPE}"], "--program"),
        ([image, f"{kind},{ALIEN_TYPE}"], f"the instance type {ALIEN_TYPE} for"),
        ([image, f"{kind},m0.absent"], "InvalidInstanceType"),
        ([*BY_IMAGE, f"--subnet={SUBNETS[0]},subnet-z"], "'subnet-z' does not exist"),
        (["--launch-template=absent"], "InvalidLaunchTemplateName.NotFoundException"),
        ([f"--launch-template={TEMPLATE}:7"], "has no version 7"),
        (["--launch-template=wired", "--security-group=sg-1"], "has network interfaces"),
        (["--launch-template=wordy"], "EC2 allows 16384"),
        ([*BY_IMAGE, "--worker-start-cmd=echo " + "x" * 16000], "EC2 allows 16384"),
        ([*BY_IMAGE, "--worker-start-cmd=echo '"], "breaks the script"),
        ([*BY_IMAGE, "--aws-profile=absent"], "'absent' is in neither"),
    ]:
        assert reason in refusal(cluster, *flags)
    for action in (
        "DescribeInstances",
        "RunInstances",
        "CreateFleet",
        "DeleteLaunchTemplateVersions",
    ):
        ec2.denied = {action}
        route = BY_IMAGE if action == "RunInstances" else BY_TEMPLATE
        assert f"not authorized to perform ec2:{action}" in refusal(cluster, *route)
    ec2.denied = set()
    add(cluster, f"--image={ALIEN_IMAGE}", f"--instance-type={ALIEN_TYPE}", "--program=/bin/hq")
    assert ec2.instances == {}
    assert [list(versions) for versions in ec2.templates.values()] == [[1]] * 3


def test_wrong_credentials_fail_and_stay_secret(cluster, ec2):
    key = ec2.make_key("session", life=3600)
    keys = {"AWS_ACCESS_KEY_ID": key.id, "AWS_SESSION_TOKEN": key.token}
    cluster.start_server(env=keys | {"RUST_LOG": "debug"})
    error = refusal(cluster, *BY_IMAGE)
    assert "AuthFailure" in error
    assert "not able to validate" in error
    for secret in (key.token, ec2.env["AWS_SECRET_ACCESS_KEY"]):
        assert secret not in error + cluster.server.log.read_text()


def test_without_credentials_the_error_says_where_to_put_them(cluster, ec2):
    write_config(
        cluster,
        "[profile sso]\nsso_session = work\n"
        "[profile failing]\ncredential_process = echo my-secret; echo locked >&2; false\n"
        f"[profile a]\nrole_arn = {ROLE}a\nsource_profile = b\n"
        f"[profile b]\nrole_arn = {ROLE}b\nsource_profile = a\n",
    )
    cluster.start_server(env=NO_KEYS)
    assert "aws configure" in refusal(cluster, *BY_IMAGE)
    assert "export-credentials --profile sso" in refusal(cluster, *BY_IMAGE, "--aws-profile=sso")
    assert "circle" in refusal(cluster, *BY_IMAGE, "--aws-profile=a")
    error = refusal(cluster, *BY_IMAGE, "--aws-profile=failing")
    assert "locked" in error
    assert "my-secret" not in error
    assert ec2.calls == []


def test_profiles(cluster, ec2):
    process = ec2.make_key("process", life=3600)
    (cluster.base / "keys").write_text(json.dumps(process.described("SessionToken")))
    (cluster.base / "identity").write_text(ec2.web_identity + "\n")
    write_config(
        cluster, section("plain", ec2.make_key("file")).replace("\n", "\r\n"), "credentials"
    )
    write_config(
        cluster,
        f"[profile program]\ncredential_process = cat '{cluster.base}/keys'\n"
        f"[profile one]\nrole_arn = {ROLE}one\nsource_profile = plain\n"
        f"[profile two]\nrole_arn = {ROLE}two\nsource_profile = one\nexternal_id = xyz\n"
        f"[profile env]\nrole_arn = {ROLE}env\ncredential_source = Environment\n"
        f"[profile web]\nrole_arn = {ROLE}web\nweb_identity_token_file = {cluster.base}/identity\n",
    )
    cluster.start_server()
    for profile, source in {
        "plain": "file",
        "program": "process",
        "two": "file as one as two",
        "env": "variables as env",
        "web": "web as web",
    }.items():
        check(cluster, f"--aws-profile={profile}")
        assert ec2.calls[-1].key.source == source

    write_config(cluster, section("plain", ec2.make_key("replaced")), "credentials")
    check(cluster, "--aws-profile=plain")
    assert ec2.calls[-1].key.source == "replaced"


def test_the_order_of_the_chain(cluster, ec2):
    write_config(cluster, section("profile mine", ec2.make_key("profile")))
    (cluster.base / "identity").write_text(ec2.web_identity)
    sources = {
        "instance": {
            "AWS_EC2_METADATA_DISABLED": "false",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": ec2.metadata_url(ec2.add_foreign()),
        },
        "container": {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{ec2.url}/container",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN": ec2.container_token,
        },
        "profile": {"AWS_PROFILE": "mine"},
        "web as pod": {
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(cluster.base / "identity"),
            "AWS_ROLE_ARN": f"{ROLE}pod",
        },
        "variables": ec2.env,
    }
    cluster.env |= NO_KEYS
    for source, variables in sources.items():
        cluster.env |= variables
        cluster.start_server()
        check(cluster)
        assert ec2.calls[-1].key.source == source
        cluster.end_server()


def test_credentials_are_kept_until_they_expire_or_are_refused(cluster, ec2):
    write_config(cluster, f"[default]\ncredential_process = cat '{cluster.base}/keys'\n")

    def offer(source, claimed_end=None):
        key = ec2.make_key(source, life=3600)
        said = key.described("SessionToken")
        said["Expiration"] = aws_time(claimed_end or key.expires_at)
        (cluster.base / "keys").write_text(json.dumps(said))
        return key

    def source_used():
        check(cluster)
        return ec2.calls[-1].key.source

    cluster.start_server(env=NO_KEYS)
    offer("overdue", claimed_end=1)
    assert source_used() == "overdue"
    kept = offer("kept")
    assert source_used() == "kept"
    offer("renewed")
    assert source_used() == "kept"
    kept.expires_at = 1
    assert "RequestExpired" in refusal(cluster, *BY_IMAGE)
    assert source_used() == "renewed"


def test_https_and_the_region_from_the_config_file(cluster, ec2):
    pem = cluster.base / "server.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    ec2.region = "eu-west-3"
    write_config(cluster, "[default]\ns3 =\n  region = other\nregion = eu-west-3\n")
    cluster.env |= {"AWS_ENDPOINT_URL_EC2": ec2.listen(tls), "AWS_REGION": ""}

    cluster.start_server()
    assert "certificate" in refusal(cluster, *BY_IMAGE)
    cluster.end_server()
    cluster.start_server(env={"AWS_CA_BUNDLE": str(pem)})
    check(cluster)
    assert ec2.calls[-1].action == "RunInstances"
