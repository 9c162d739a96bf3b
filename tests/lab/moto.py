"""moto's server on loopback: a second opinion on the API, written by others."""

import re
import subprocess

from lab.cluster import eventually
from lab.ec2_wire import VENV


class Moto:
    """Servers that `cluster` starts from now on use it. `client` is botocore's."""

    def __init__(self, cluster):
        import botocore.session

        log = cluster.base / "moto.log"
        command = [VENV / "bin/python", "-m", "moto.server", "--host=127.0.0.1", "--port=0"]
        with log.open("w") as file:
            self._process = subprocess.Popen(command, env=cluster.env, stdout=file, stderr=file)
        try:
            url = eventually(lambda: re.search(r"http://127.0.0.1:\d+", log.read_text()), 120)[0]
            keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
            session = botocore.session.get_session()
            self.client = session.create_client("ec2", "us-east-1", endpoint_url=url, **keys)
        except BaseException:
            self.close()
            raise
        cluster.env |= {name.upper(): value for name, value in keys.items()}
        cluster.env |= {"AWS_ENDPOINT_URL": url, "AWS_REGION": "us-east-1"}

    def close(self):
        self._process.kill()
        self._process.wait()

    def instances(self):
        listed = self.client.describe_instances()["Reservations"]
        return [instance for each in listed for instance in each["Instances"]]
