"""What the fake EC2 has besides instances: images, types, subnets and launch templates."""

import base64
import platform

from lab.ec2_wire import AwsError

OURS, OTHER = ("arm64", "x86_64") if platform.machine() == "aarch64" else ("x86_64", "arm64")
IMAGE = "ami-0000000000000600d"
BROKEN_IMAGE = "ami-00000000000000bad"  # It runs no user data.
ALIEN_IMAGE = "ami-0000000000000a11e"  # Of another architecture, as is ALIEN_TYPE.
TYPES = ("m5.large", "c5.large", "r5.large")
ALIEN_TYPE = "alien.large"
SUBNETS = ("subnet-a", "subnet-b", "subnet-c")
TEMPLATE = "lab"  # With IMAGE, and the first of TYPES.


def page_of(items, params, size):
    """A page, and the token for the next."""
    start = int(params.get("NextToken", 0))
    end = start + min(size, params.get("MaxResults", size))
    return items[start:end], str(end) if end < len(items) else None


class Catalog:
    """Its methods with EC2's names take a request's parameters, and return the reply."""

    def __init__(self):
        self.page_size = 1000
        self.images = {IMAGE: OURS, BROKEN_IMAGE: OURS, ALIEN_IMAGE: OTHER}
        self.types = dict.fromkeys(TYPES, OURS) | {ALIEN_TYPE: OTHER}
        self.subnets = set(SUBNETS)
        self.templates = {}  # The versions of each, by number. The first is the default.
        self._last_versions = {}
        self.add_version(TEMPLATE)

    def add_version(self, template, user_data="", description=None, **data):
        """Makes the template too, if it is new. `data` has EC2's names."""
        number = self._last_versions[template] = self._last_versions.get(template, 0) + 1
        if user_data:
            data["UserData"] = base64.b64encode(user_data.encode()).decode()
        version = self.templates.setdefault(template, {})[number] = {
            "VersionNumber": number,
            "DefaultVersion": number == 1,
            "VersionDescription": description,
            "LaunchTemplateData": {"ImageId": IMAGE, "InstanceType": TYPES[0]} | data,
        }
        return version

    def validate(self, settings):
        self.DescribeImages({"ImageIds": [settings["ImageId"]]})
        self.DescribeInstanceTypes({"InstanceTypes": [settings.get("InstanceType", TYPES[0])]})
        self.DescribeSubnets({"SubnetIds": [settings.get("SubnetId", SUBNETS[0])]})
        if len(base64.b64decode(settings.get("UserData", ""), validate=True)) > 16384:
            raise AwsError("InvalidParameterValue", "User data is limited to 16384 bytes")

    def versions_of(self, params):
        name = params.get("LaunchTemplateName")
        if name not in self.templates:
            message = f"The specified launch template, with template name {name}, does not exist."
            raise AwsError("InvalidLaunchTemplateName.NotFoundException", message)
        return self.templates[name]

    def data_of(self, params, number):
        if not (version := self.versions_of(params).get(int(number))):
            raise AwsError("InvalidLaunchTemplateId.VersionNotFound", f"No version {number}")
        return version["LaunchTemplateData"]

    def DescribeImages(self, params):
        if missing := set(params["ImageIds"]) - set(self.images):
            raise AwsError("InvalidAMIID.NotFound", f"The image id '{[*missing]}' does not exist")
        found = params["ImageIds"]
        return {"Images": [{"ImageId": id, "Architecture": self.images[id]} for id in found]}

    def DescribeInstanceTypes(self, params):
        if missing := set(params["InstanceTypes"]) - set(self.types):
            message = f"The following supplied instance types do not exist: {[*missing]}"
            raise AwsError("InvalidInstanceType", message)
        return {
            "InstanceTypes": [
                {"InstanceType": t, "ProcessorInfo": {"SupportedArchitectures": [self.types[t]]}}
                for t in params["InstanceTypes"]
            ]
        }

    def DescribeSubnets(self, params):
        if missing := set(params["SubnetIds"]) - self.subnets:
            message = f"The subnet ID '{min(missing)}' does not exist"
            raise AwsError("InvalidSubnetID.NotFound", message)
        return {"Subnets": [{"SubnetId": id} for id in params["SubnetIds"]]}

    def DescribeLaunchTemplateVersions(self, params):
        least = int(params.get("MinVersion", 0))
        versions = [each for number, each in self.versions_of(params).items() if number >= least]
        page, token = page_of(versions[::-1], params, self.page_size)
        return {"LaunchTemplateVersions": page, "NextToken": token}

    def CreateLaunchTemplateVersion(self, params):
        data = self.data_of(params, params["SourceVersion"]) | params["LaunchTemplateData"]
        self.validate(data)
        name, description = params["LaunchTemplateName"], params["VersionDescription"]
        return {"LaunchTemplateVersion": self.add_version(name, description=description, **data)}

    def DeleteLaunchTemplateVersions(self, params):
        assert 0 < len(params["Versions"]) <= 200
        for number in params["Versions"]:
            self.versions_of(params).pop(int(number), None)
        return {}
