def write_report(findings, store, path):
    path.write_text("")
