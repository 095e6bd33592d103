"""Sending traces, and asking what became of them."""


def why(service, trace_id):
    return [(each.state, each.code) for each in service.client.traces.get(trace_id).other_judges]


def post(service, *traces):
    taken = service.client.traces.send(traces)
    service.drain()
    return taken
