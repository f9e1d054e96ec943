import pytest
from stand_ins import Cloud, install_ibm, restart_client


@pytest.fixture
def cloud():
    yield Cloud()
    restart_client()


@pytest.fixture
def ibm(cloud, monkeypatch):
    return install_ibm(monkeypatch, cloud)
