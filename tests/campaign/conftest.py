def pytest_terminal_summary(terminalreporter):
    passed = terminalreporter.stats.get("passed", [])
    runs = sum(value for report in passed for key, value in report.user_properties if key == "runs")
    terminalreporter.write_line(f"Runs with a fault that kept all the promises: {runs}")
