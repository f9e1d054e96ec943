"""Remote providers that live in memory. Their jobs run here, and fail when a test says so."""

import json
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import qiskit_ibm_runtime as runtime
from ibm_quantum_schemas.executor.version_2_0 import models
from qiskit.primitives import BackendSamplerV2, BaseSamplerV2
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers import BackendV2, Options
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2 as AerSampler
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS
from qiskit_ibm_runtime.utils.backend_decoder import configuration_from_server_data

from qtorch_perceptron import samplers
from qtorch_perceptron.devices import jobs

TOKEN = "very-secret-token"


class Killed(BaseException):
    """Stands for a kill: no handler of errors sees it."""


def restart_client():
    """Forget what only the running process knows."""
    jobs._awaited.clear()


class Cloud:
    """Jobs count from 1. ``faults[step, number]`` is raised once, when that job takes that step.

    The steps are "submit", "reply" (the job exists, but its id is lost), "poll" and "download".
    The jobs whose numbers are in ``doomed`` fail on the device.
    """

    def __init__(self):
        self.sent, self.faults, self.doomed, self.token = [], {}, set(), TOKEN

    def step(self, name, number):
        if (name, number) in self.faults:
            raise self.faults.pop((name, number))

    def accept(self, result, **facts):
        number = len(self.sent) + 1
        self.step("submit", number)
        self.sent.append(SimpleNamespace(result=result, **facts))
        self.step("reply", number)
        return f"job-{number}"

    def job(self, job_id):
        return CloudJob(self, job_id)

    @property
    def shots(self):
        return sum(job.circuits * job.shots for job in self.sent)


class CloudJob:
    def __init__(self, cloud, job_id):
        self.cloud, self.number = cloud, int(job_id.removeprefix("job-"))
        self.record = cloud.sent[self.number - 1]

    def job_id(self):
        return f"job-{self.number}"

    def status(self):
        return "ERROR" if self.number in self.cloud.doomed else "RUNNING"

    def result(self):
        self.cloud.step("poll", self.number)
        if self.number in self.cloud.doomed:
            raise RuntimeError("the fridge is warm")
        self.cloud.step("download", self.number)
        return self.record.result


class BareSampler(BaseSamplerV2):
    """Shows no backend, and cannot find a job again."""

    def __init__(self, cloud):
        self.cloud = cloud

    def run(self, pubs, *, shots=None):
        pubs = [SamplerPub.coerce(pub, shots) for pub in pubs]
        result = AerSampler(seed=len(self.cloud.sent) * 10**6).run(pubs).result()
        circuits = sum(pub.size for pub in pubs)
        return self.cloud.job(self.cloud.accept(result, circuits=circuits, shots=shots, pubs=pubs))


class ServedSampler(BareSampler):
    def __init__(self, cloud, qubits=5):
        super().__init__(cloud)
        target = GenericBackendV2(qubits, seed=0).target
        self.backend = SimpleNamespace(name="served", service=cloud, target=target)


class CountsBackend(BackendV2):
    """Returns counts and no memory, whatever it is asked for."""

    max_circuits = None
    target = GenericBackendV2(5, seed=0).target

    def __init__(self, cloud):
        super().__init__(name="counts")
        self.cloud, self.retrieve_job = cloud, cloud.job

    @classmethod
    def _default_options(cls):
        return Options(shots=1024)

    def run(self, circuits, shots, **_):
        job = AerSimulator().run(circuits, shots=shots, seed_simulator=len(self.cloud.sent) * 10**6)
        return self.cloud.job(self.cloud.accept(job.result(), circuits=len(circuits), shots=shots))


@cache
def _recorded(kind, backend):
    name = backend.partition("_")[2]
    folder = Path(runtime.__file__).parent / "fake_provider" / "backends" / name
    return (folder / f"{kind}_{name}.json").read_text()


class IbmApi:
    """What IBM's real client talks to. With ``noise=0``, its devices make no errors."""

    def __init__(self, cloud, noise):
        self.cloud, self.noise, self.token = cloud, noise, TOKEN
        self._instance, self.sx_errors, self.usage = "free-instance", {}, {}

    def backend_properties(self, name, **_):
        properties = json.loads(_recorded("props", name))
        for gate in properties["gates"]:
            if gate["gate"] == "sx" and gate["qubits"][0] in self.sx_errors:
                gate["parameters"][0]["value"] = self.sx_errors[gate["qubits"][0]]
        return properties

    def backend_status(self, name):
        status = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return {"backend_name": name, "backend_version": "1", **status}

    def program_run(self, params, backend_name, max_execution_time, **_):
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
        request = converter.model.model_validate(params)
        program = converter.decoder(request)[0]
        facts = {
            "circuits": sum(item.size() for item in program.items),
            "shots": program.shots,
            "items": program.items,
            "bytes": len(json.dumps(params)),
            "max_execution_time": max_execution_time,
        }
        job_id = self.cloud.accept((backend_name, request, program), **facts)
        return {"id": job_id, "backend": backend_name}

    def job_get(self, job_id, **_):
        job = self.cloud.job(job_id)
        self.cloud.step("poll", job.number)
        state = {"status": "Completed"}
        if job.number in self.cloud.doomed:
            state = {"status": "Failed", "reason": "the fridge is warm"}
        return {"id": job_id, "state": state, "program": {"id": "executor"}}

    def job_metadata(self, job_id):
        return {"usage": {"status": "final", "qpu_charge_time_seconds": self.usage[job_id]}}

    def job_results(self, job_id):
        job = self.cloud.job(job_id)
        if job.number in self.cloud.doomed:
            return "no result"
        self.cloud.step("download", job.number)
        name, request, program = job.record.result
        device = _simulator(name.partition("_")[2], self.noise)
        device.seed = job.number
        pubs = [(item.circuit, item.circuit_arguments) for item in program.items]
        items = [
            models.QuantumProgramResultItemModel(
                results={
                    key: models.CompressedTensorModel.from_numpy(bits.to_bool_array("little"))
                    for key, bits in result.data.items()
                },
                metadata=models.ItemMetadataModel(),
            )
            for result in device.run(pubs, shots=program.shots).result()
        ]
        return models.QuantumProgramResultModel(
            data=items,
            metadata=models.MetadataModel(chunk_timing=[]),
            passthrough_data=request.quantum_program.passthrough_data,
            semantic_role=request.quantum_program.semantic_role,
        ).model_dump_json()


_simulator = cache(samplers.fake_device)


def install_ibm(monkeypatch, cloud=None, noise=0):
    """After this, ``samplers.ibm(name)`` needs no account and no network."""
    api = IbmApi(cloud or Cloud(), noise)

    class Service(runtime.qiskit_runtime_service.QiskitRuntimeService):
        def __new__(cls, **_):
            return object.__new__(cls)

        def __init__(self, **arguments):
            api.service_arguments = arguments
            self._channel, self._active_api_client = "ibm_quantum_platform", api
            self._api_clients = {api._instance: api}

        def _check_instance_usage(self):
            pass

        def backend(self, name, **_):
            settings = configuration_from_server_data(json.loads(_recorded("conf", name)))
            return runtime.IBMBackend(settings, self, api, api._instance)

    monkeypatch.setattr(runtime, "QiskitRuntimeService", Service)
    return api


def http_error(status):
    return RequestsApiError("the request failed", status)


REMOTE = ("bare", "served", "backend", "ibm")


def remote_sampler(kind, cloud, monkeypatch):
    if kind == "ibm":
        install_ibm(monkeypatch, cloud)
        return samplers.ibm("ibm_manila")
    if kind == "backend":
        return BackendSamplerV2(backend=CountsBackend(cloud))
    return {"bare": BareSampler, "served": ServedSampler}[kind](cloud)
