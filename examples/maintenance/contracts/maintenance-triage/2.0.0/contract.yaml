id: maintenance-triage
version: 2.0.0
owner: reliability-engineering
description: A work order, drafted by a model from a technician's inspection note.
risk: high
effective_at: 2026-01-01T00:00:00Z
releases: [triage-8, triage-8.*]

structure:
  schema: schema.json
  tools: [triage]
  repairs: [fence]

claims:
  asset_ref: {sources: [note, photo], max_age: 7d}
  finding: {sources: [note, photo], max_age: 7d, value_in_source: false}
  severity: {sources: [note, photo], max_age: 7d, value_in_source: false}
  proposed_action: {sources: [note, photo], max_age: 7d, value_in_source: false}
  procedure_ref: {sources: [manual], max_age: 7d}
  requested_window: {sources: [schedule], max_age: 7d, optional: true, value_in_source: false}
  quoted_cost: {sources: [quotation], max_age: 7d, optional: true, value_in_source: false}

lookups:
  site: {table: sites, key: context.site, missing: unknown_site}
  asset: {table: assets, key: value.asset_ref, missing: unknown_asset}
  procedure: {table: procedures, key: value.procedure_ref, missing: unknown_procedure}

rules:
  asset_retired:
    require: asset.status == "active"
    message: "{asset.id} is {asset.status}"
  wrong_site:
    require: asset.site == site.id
    message: "{asset.id} is at {asset.site}, not at {site.id}"
  procedure_mismatch:
    require: >-
      procedure.kind == asset.kind
      && procedure.min_revision <= asset.revision && asset.revision <= procedure.max_revision
    message: >-
      {procedure.id} is for {procedure.kind} revisions {procedure.min_revision} to {procedure.max_revision},
      but {asset.id} is {asset.kind} revision {asset.revision}
  window_reversed:
    when: value.requested_window != null
    require: timestamp(value.requested_window.start) < timestamp(value.requested_window.end)
    message: the window does not end after it starts
  window_past:
    when: value.requested_window != null
    require: timestamp(value.requested_window.start) > now
    message: the window starts at {value.requested_window.start}, which has passed
  shutdown_needs_window:
    when: value.proposed_action == "shutdown"
    require: value.requested_window != null
    message: a shutdown needs a window
  outside_site_hours:
    when: value.proposed_action == "shutdown" && value.requested_window != null
    require: >-
      cel.bind(start, timestamp(value.requested_window.start),
      cel.bind(end, timestamp(value.requested_window.end),
      localDate(start, site.timezone) == localDate(end, site.timezone)
      && site.opens_hour <= localHour(start, site.timezone)
      && localHour(end, site.timezone) <= site.closes_hour))
    message: >-
      a shutdown at {site.id} must lie between {site.opens_hour}:00 and {site.closes_hour}:00,
      {site.timezone} time, on one day
  shutdown_for_observation:
    when: value.proposed_action == "shutdown"
    require: value.severity != "observation"
    message: a mere observation does not justify a shutdown
  currency_mismatch:
    when: value.quoted_cost != null
    require: value.quoted_cost.currency == site.currency
    message: the cost is in {value.quoted_cost.currency}, but {site.id} pays in {site.currency}

policy: maintenance

effect:
  system: cmms
  command:
    tenant: tenant
    site: site.id
    asset: asset.id
    procedure: procedure.id
    action: value.proposed_action
    severity: value.severity
    window: >-
      value.requested_window == null ? null
      : dyn({"start": timestamp(value.requested_window.start), "end": timestamp(value.requested_window.end)})
    cost: value.quoted_cost

# Two fields have new names. The command is the same, so a retry under the other version is a duplicate.
adapters:
  1.0.0:
    from:
      set: {headline: payload.summary, quoted_cost: payload.estimated_cost}
      drop: [summary, estimated_cost]
    to:
      set: {summary: payload.headline, estimated_cost: payload.quoted_cost}
      drop: [headline, quoted_cost]
