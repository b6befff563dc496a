"""The stock client vouches for the project double and the probe app."""

from tests.doubles.project import File
from tests.support.command import eventually
from tests.support.driver import card


def test_stock_client_takes_a_cpu_job_and_a_gpu_job_to_an_acknowledged_report(volunteer, project):
    volunteer.driver.install(card())
    project.add_version()
    project.add_version(gpus=1, cpus=0.1)
    on_cpu = project.add_job("--seconds 0.1 --input in", plan_class="", inputs=[File("data", b"abc", "in")])
    on_gpu = project.add_job("--seconds 0.1 --output-kib 20", plan_class="cuda")
    volunteer.start_stock(project)
    assert [report.succeeded for report in project.wait_for_reports()] == [True, True]
    assert project.output(on_cpu) == f"task {on_cpu}\nabc".encode()
    assert len(project.output(on_gpu)) > 20 << 10
    assert (volunteer.probe.cards(on_cpu), volunteer.probe.cards(on_gpu)) == ([], [0])
    eventually(lambda: not volunteer.tasks(), "the acknowledgements")
    assert "name: alpha" in volunteer.boinccmd("--get_project_status")
    assert len(project.hosts) == 1
