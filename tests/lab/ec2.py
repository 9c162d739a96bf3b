"""A fake EC2 on loopback that can lag, throttle and lose replies, and that boots real processes.

A test steers it by the attributes in `Ec2.__init__` and by those of an `Instance`.
"""

import base64
import secrets
import threading
import time
from dataclasses import dataclass

from lab.ec2_catalog import BROKEN_IMAGE, IMAGE, SUBNETS, TEMPLATE, TYPES, Catalog, page_of
from lab.ec2_machine import Instance, Machine
from lab.ec2_server import Front, Key, LostReplyError
from lab.ec2_wire import AwsError

__all__ = ["BROKEN_IMAGE", "IMAGE", "SUBNETS", "TEMPLATE", "TYPES", "Ec2"]
LAUNCHES = ("RunInstances", "CreateFleet")
NO_CAPACITY = "InsufficientInstanceCapacity"


@dataclass
class Call:
    action: str
    params: dict
    key: Key
    outcome: str | None = None  # "ok", "lost" or an error's code.


@dataclass
class Mishap:
    actions: tuple
    times: float
    when: object
    error: AwsError | None  # Without one, the reply is lost.
    acts: bool


class Ec2(Front, Catalog):
    """Servers that `cluster` starts from now on use it."""

    def __init__(self, cluster, unshare):
        # For how many seconds a new instance is unlisted, lacks an address, and is unknown by id.
        self.unlisted_for = self.addressless_for = self.unknown_for = 0
        # How many more fit, by type, by subnet or by (type, subnet). Others have no end.
        self.capacity = {}
        self.capacity_error = AwsError(NO_CAPACITY, "We do not have sufficient capacity.", 500)
        self.denied = set()  # Actions.
        self.boots = True
        self.hidden = [cluster.dir]  # Files and directories that instances cannot see.
        self.tools = {}  # Shell scripts that stand first in their PATH, by name.
        # Both get the instance. on_launch comes before any boot or listing; it must be brief.
        self.on_launch = self.on_terminate = lambda instance: None
        self.on_boot = lambda instance: None  # On a thread of the instance's, before its user data.

        self.instances = {}  # By id, in the order of their launch. Terminated ones stay.
        self.calls = []
        self.peak_alive = 0  # Without foreign instances.
        self.lock = threading.RLock()  # Held during a call, so holding it makes calls hang.
        self._cluster, self._unshare = cluster, [*cluster.prefix, *unshare]
        self._mishaps, self._launches, self._threads = [], {}, []
        self._is_closed = False
        Catalog.__init__(self)
        Front.__init__(self, cluster.prefix)
        key = self.make_key("variables")
        self.env = {"AWS_ENDPOINT_URL": self.url, "AWS_REGION": self.region}
        self.env |= {"AWS_ACCESS_KEY_ID": key.id, "AWS_SECRET_ACCESS_KEY": key.secret}
        cluster.env |= self.env

    def close(self):
        with self.lock:
            self._is_closed = True
            self.on_terminate = lambda instance: None
            for instance in self.instances.values():
                self.take(instance)
        Front.close(self)
        for thread in self._threads:
            thread.join()
        print("--- EC2\n", *(f"{call.action}: {call.outcome}\n" for call in self.calls[-40:]))
        for log in sorted(self._cluster.base.glob("ec2/*/tmp/towline.*/log"))[:8]:
            print(f"--- {log}\n{log.read_text(errors='replace')[-2000:]}")

    def alive(self):
        """Without foreign instances."""
        with self.lock:
            return [each for each in self.instances.values() if each.is_alive and each.image]

    def calls_of(self, *actions):
        """Their parameters, dry runs aside."""
        asked = (call for call in list(self.calls) if call.action in actions)
        return [call.params for call in asked if not call.params.get("DryRun")]

    def fail(self, actions, code, status=400, times=1, when=None, acts=False):
        """Fails the next calls whose parameters suit `when`, after acting on them if `acts`."""
        self._expect(actions, times, when, AwsError(code, status=status), acts)

    def throttle(self, actions, times=1):
        self.fail(actions, "RequestLimitExceeded", 503, times)

    def fail_later_page(self, times=1):
        self.fail("DescribeInstances", "InternalError", 500, times, lambda p: "NextToken" in p)

    def lose_reply(self, actions=LAUNCHES, times=1, when=None):
        """Acts, and then closes the connection."""
        self._expect(actions, times, when, None, True)

    def heal(self):
        self._mishaps = []

    def add_foreign(self, tags=None):
        """An instance that somebody else launched. It boots nothing."""
        with self.lock:
            return self._add(tags=tags or {})

    def give_spot_notice(self, instance, seconds=120):
        """It is taken when the time is up. Its worker leaves 20 s before."""
        instance.spot_notice = time.time() + seconds
        timer = threading.Timer(seconds, self.take, (instance,))
        timer.daemon = True
        timer.start()

    def take(self, instance, reason="Server.SpotInstanceTermination", state="terminated"):
        """Kills all its processes at once."""
        with self.lock:
            if not instance.is_alive:
                return
            if instance.machine:
                instance.machine.kill()
            instance.state, instance.reason = state, reason
            self.on_terminate(instance)

    def perform(self, action, params, key):
        with self.lock:
            call = Call(action, params, key)
            self.calls.append(call)
            try:
                result = self._perform(action, params)
                call.outcome = "ok"
                return result
            except (AwsError, LostReplyError) as error:
                call.outcome = getattr(error, "code", "lost")
                raise

    def _expect(self, actions, times, when, error, acts):
        actions = (actions,) if isinstance(actions, str) else actions
        self._mishaps.append(Mishap(actions, times, when or (lambda params: True), error, acts))

    def _perform(self, action, params):
        if self._is_closed:
            raise LostReplyError
        if action in self.denied:
            message = f"You are not authorized to perform ec2:{action}."
            raise AwsError("UnauthorizedOperation", message, 403)
        if params.get("DryRun"):
            if action == "RunInstances":
                self.validate(params)
            raise AwsError("DryRunOperation", "Request would have succeeded.", 412)
        due = (m for m in self._mishaps if m.times > 0 and action in m.actions and m.when(params))
        if not (mishap := next(due, None)):
            return self._act(action, params)
        mishap.times -= 1
        if mishap.acts:
            self._act(action, params)
        raise mishap.error or LostReplyError

    def _act(self, action, params):
        if action not in LAUNCHES:
            return getattr(self, action)(params)
        token = params["ClientToken"]
        assert len(token) <= 64
        if token not in self._launches:
            self._launches[token] = params, getattr(self, action)(params)
        first, result = self._launches[token]
        if first != params:
            raise AwsError("IdempotentParameterMismatch", "Arguments differ from the first call's.")
        return result

    def _add(self, **fields):
        high, low = divmod(len(self.instances), 250)
        instance = Instance(f"i-0{secrets.token_hex(8)}", f"127.1.{high}.{low + 1}", **fields)
        self.instances[instance.id] = instance
        return instance

    def _limits_on(self, settings):
        market = settings.get("InstanceType", TYPES[0]), settings.get("SubnetId")
        return [key for key in (*market, market) if key in self.capacity]

    def _room_for(self, settings, wanted):
        return min([wanted, *(self.capacity[key] for key in self._limits_on(settings))])

    def _launch(self, settings, params, is_spot):
        for key in self._limits_on(settings):
            self.capacity[key] -= 1
        (tagging,) = params["TagSpecifications"]
        assert tagging["ResourceType"] == "instance"
        now = time.monotonic()
        instance = self._add(
            type=settings.get("InstanceType", TYPES[0]),
            subnet=settings.get("SubnetId"),
            image=settings["ImageId"],
            tags={tag["Key"]: tag["Value"] for tag in tagging["Tags"]},
            is_spot=is_spot,
            user_data=base64.b64decode(settings.get("UserData", "")),
            settings=settings,
            listed_at=now + self.unlisted_for,
            addressed_at=now + self.addressless_for,
            known_at=now + self.unknown_for,
        )
        self.peak_alive = max(self.peak_alive, len(self.alive()))
        self.on_launch(instance)
        if self.boots and instance.image != BROKEN_IMAGE:
            self._threads.append(threading.Thread(target=self._live, args=(instance,)))
            self._threads[-1].start()
        return instance

    def _live(self, instance):
        self.on_boot(instance)
        home = self._cluster.base / "ec2" / instance.id
        env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": self.metadata_url(instance)}
        with self.lock:
            if not instance.is_alive:
                return
            instance.machine = Machine(instance, home, self._unshare, self.hidden, env, self.tools)
        instance.machine.process.wait()
        ends = instance.settings.get("InstanceInitiatedShutdownBehavior") == "terminate"
        state = "terminated" if ends else "stopped"
        with self.lock:
            if instance.state == "running":  # One that a test has stopped stays so.
                self.take(instance, "Client.InstanceInitiatedShutdown", state)

    def _named(self, params, most):
        ids, now = params["InstanceIds"], time.monotonic()
        assert 0 < len(ids) <= most
        if missing := [
            i for i in ids if i not in self.instances or now < self.instances[i].known_at
        ]:
            message = f"The instance IDs '{', '.join(missing)}' do not exist"
            raise AwsError("InvalidInstanceID.NotFound", message)
        return [self.instances[id] for id in ids]

    def RunInstances(self, params):
        self.validate(params)
        assert 0 < params["MinCount"] <= params["MaxCount"]
        count = self._room_for(params, params["MaxCount"])
        if count < params["MinCount"]:
            raise self.capacity_error
        launched = [
            self._launch(params, params, "InstanceMarketOptions" in params) for _ in range(count)
        ]
        return {
            "Instances": [each.describe() | {"State": {"Name": "pending"}} for each in launched]
        }

    def CreateFleet(self, params):
        (config,), target = params["LaunchTemplateConfigs"], params["TargetCapacitySpecification"]
        template = config["LaunchTemplateSpecification"]
        data = self.data_of(template, template["Version"])
        is_spot = target["DefaultTargetCapacityType"] == "spot"
        options = params["SpotOptions" if is_spot else "OnDemandOptions"]
        least, wanted = options.get("MinTargetCapacity", 1), target["TotalTargetCapacity"]
        assert params["Type"] == "instant"
        assert least == 1 or {"SingleInstanceType", "SingleAvailabilityZone"} & set(options)
        result = {"FleetId": "fleet-1", "Instances": [], "Errors": []}
        for override in config.get("Overrides", [{}]):
            settings = data | override
            self.validate(settings)
            count = self._room_for(settings, wanted)
            count = count if count >= least else 0
            where = {"LaunchTemplateAndOverrides": {"Overrides": override}}
            if count < wanted:
                error = self.capacity_error
                result["Errors"] += [
                    where | {"ErrorCode": error.code, "ErrorMessage": error.message}
                ]
            if ids := [self._launch(settings, params, is_spot).id for _ in range(count)]:
                kind = settings["InstanceType"]
                result["Instances"] += [where | {"InstanceIds": ids, "InstanceType": kind}]
            wanted -= count
        return result

    def DescribeInstances(self, params):
        (wanted,), now = params["Filters"], time.monotonic()
        tag = wanted["Name"].removeprefix("tag:")
        tagged = [
            each for each in self.instances.values() if each.tags.get(tag) in wanted["Values"]
        ]
        page, token = page_of(tagged, params, self.page_size)
        listed = [each.describe() for each in page if now >= each.listed_at]
        return {"Reservations": [{"Instances": [each]} for each in listed], "NextToken": token}

    def DescribeInstanceStatus(self, params):
        statuses = [
            {
                "InstanceId": each.id,
                "InstanceStatus": {"Status": each.instance_status},
                "SystemStatus": {"Status": each.system_status},
                "Events": [{"Code": code, "Description": text} for code, text in each.events],
            }
            for each in self._named(params, 100)
            if each.state == "running"
        ]
        return {"InstanceStatuses": statuses}

    def TerminateInstances(self, params):
        changes = []
        for instance in self._named(params, 1000):
            state = "shutting-down" if instance.is_alive else "terminated"
            changes.append({"InstanceId": instance.id, "CurrentState": {"Name": state}})
            self.take(instance, "Client.UserInitiatedShutdown")
        return {"TerminatingInstances": changes}
