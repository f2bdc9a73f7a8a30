"""What to do about each code, in a sentence. docs/reference/codes.md says more."""

_CODES_BY_REMEDY = {
    # Outages
    "Check the mount or the bucket, and its permissions. The next run carries on.": "landing_unavailable",
    "Restore the audit database. The next run carries on.": "audit_unavailable lock_unavailable",
    "Restore the destination. The next run carries on.": "destination_unavailable",
    "Close the program that holds the table, or raise lock_timeout_seconds.": "destination_locked",
    "Check that folder's path and permissions.": "quarantine_unwritable report_unwritable",
    "Alter the table or the config. Or drop the table, to have it filled again.": "schema_mismatch",
    "Give each source table its own entry.": "several_sources",
    "Correct the config or the installation, and reload the code location.": (
        "invalid_config invalid_key missing_extra unsupported_store"
    ),
    "Restore the entry's audit IO manager.": "records_not_stored",
    "Report this fault, with the run's log.": "internal_error",
    # Manifests and other claims
    "Ask the producer for the manifest. If it is only slow, raise manifest_wait_seconds.": "manifest_missing",
    "Have the manifest written again, atomically and in UTF-8.": (
        "manifest_malformed_json manifest_malformed_yaml manifest_malformed_csv"
    ),
    "Correct its permissions.": "manifest_unreadable file_unreadable",
    "Send this message to the producer.": (
        "manifest_missing_required_field manifest_invalid_source_range manifest_inconsistent"
    ),
    "Upgrade filedge-dagster, or pin the producer's version.": "manifest_unsupported_version",
    "Rerun the producer, or have it write its final event.": "run_not_successful",
    "Have the file sent again. Accept it only if the claim is what is wrong.": (
        "record_count_mismatch size_mismatch content_hash_mismatch control_total_mismatch"
    ),
    "Have real files landed, and ask why this path leads outside the folder.": "unsafe_path",
    "If the input is genuine, raise that limit.": "limit_exceeded",
    "Nothing is known to be wrong. Remove the cause to have it checked.": "cannot_verify",
    "Nothing, if the sensor is running. Otherwise materialize the entry.": "not_judged_yet",
    "Correct the key under links or deps, or define that asset.": "link_unresolved",
    "Reload the code location.": "link_not_drawn",
    "Remove one of the links that form the cycle.": "link_cycle",
    "Have the companion file sent again, or correct control_record.": "companion_invalid",
    "Tell those who use the table.": "schema_changed",
    # Completeness and the table
    "Have that range sent.": "range_gap",
    "Retract one of the two deliveries, or keep both.": "range_overlap",
    "Ask for the file, or remove its sidecar.": "file_missing",
    "Ask the sender for the companion file that it waits for.": "file_waiting",
    "Check the producer.": "source_silent",
    "Ask the sender for that period's file. If none is due, correct the calendar's start or holidays.": (
        "delivery_late"
    ),
    "Widen file_pattern, or remove the file.": "unclaimed_file",
    "Reload or retract that delivery. Rows that the audit does not know must be deleted by hand.": (
        "destination_rows_mismatch destination_values_mismatch"
    ),
    "Put the file back and reload it, or retract it. To load everything again, drop the table.": "rows_lost",
    "Drop the table, to have all changes applied again.": "change_cut_short",
    "Mend the cause. The rows are loaded, and the next run moves the files.": "archive_failed",
    "Give the pipeline an archive of its own.": "archive_name_taken",
    "To load those files, copy them to the landing folder.": "archive_not_loaded",
    # Files that conflict with others
    "Set on_reused_name to replace for corrections, or to append for new rows.": "name_reused",
    "If each file repeats the earlier ones, set write_mode to truncate. Otherwise retract one.": (
        "overlapping_file"
    ),
    "Retract the wrong one of the two files.": "conflicting_growth",
    "Accept the newest snapshot, and ask for names with the year first.": "ambiguous_order",
    "Have the file sent again, or change expect_rows.": "row_count_unexpected",
    "Wait for the upload. If it is a correction, set on_reused_name to replace.": "partial_upload",
    "Set delivery to folder, with a ready_file.": "delivery_in_parts",
    "Get the file loaded that these rows were mended from, or remove this one.": "origin_not_loaded",
    "To let the member in, reload the retracted delivery.": "member_retracted",
    "Have each member sent in a file of its own.": "members_differ",
    # Files
    "Change members, or have the archive sent again.": "no_members",
    "Have the archive sent again, with each name once.": "repeated_member",
    "Unpack it into the folder, or ask for a plain zip, tar or gzip file.": "unsupported_wrapping",
    "Have each key sent once, or use write_mode cdc with a sequence_by.": "duplicate_key",
    "Correct rows_matching, and reload the file.": "no_rows_matched",
    "Correct records, or leave the file out with file_pattern.": "records_not_found",
    "Correct the file or the column's settings, or turn on quarantine.": (
        "invalid_value missing_value rule_violated"
    ),
    "Set date_format.": "ambiguous_date",
    "Set decimal_mark.": "ambiguous_number",
    "Set timezone, or have the offset written.": "ambiguous_time",
    "Set excel.sheet.": "ambiguous_sheet missing_sheet",
    "Set delimiter.": "ambiguous_delimiter",
    "Set width_unit.": "ambiguous_width",
    "Set encoding.": "invalid_encoding",
    "Have the file sent again. If that row is a footer, set skip_footer.": "wrong_cell_count short_line",
    "Set escape if quotes are escaped, or quoting to false if they are plain text.": "bad_quoting",
    "Have the whole file sent again.": (
        "malformed_json malformed_xml corrupt_file empty_file missing_footer header_missing trailer_missing"
    ),
    "Set the right key under pgp and requeue the file, or have it sent again.": "decryption_failed",
    "Have the file signed, or set the sender's new key and requeue it.": "bad_signature",
    "Change format, or leave the file out with file_pattern.": "wrong_format",
    "Rename the file, or change path_regex.": "path_mismatch",
    "Add aliases, or set header_row to 0 if the file has no header.": "no_declared_columns missing_column",
    "Add aliases, declare the column, or set on_new_column.": "columns_changed",
    "Have it exported as another type, or leave it out of columns.": "unsupported_column",
    "Have joined files sent apart, and each column once.": "repeated_header",
    "If that row is a title, set header_row.": "rows_above_header",
    "Set skip_footer to 1 to drop that row, or to 0 to keep it.": "totals_row",
    "Have the file exported without subtotals.": "subtotal_row",
    "Open the workbook in a spreadsheet, and save it.": "formula_without_value",
    "Correct the file, or raise the quarantine's threshold.": "too_many_bad_rows",
    "Mend the rows in the quarantine file, and land them with redrop-quarantine.": "rows_quarantined",
    "Correct cdc, or tell the producer.": "unknown_operation invalid_change",
    "Give the sequence_by column another type, or choose another column.": "ambiguous_sequence",
    "Load the earlier changes or a snapshot, then requeue the file.": "no_earlier_value",
    "Alter the column or constraint, then requeue the file.": "value_rejected",
    "Nothing, if the new version loads. Have finished files renamed into place.": "file_changed",
    "Remove the cause, or give the run more memory. Then requeue the file.": "loader_died load_failed",
    "Correct the file or the code that refused it.": "reader_failed file_rejected",
    "Change columns to match the file.": "undeclared_columns absent_columns",
    # Rivet
    "Copy the part again, or export again.": "part_missing part_size_mismatch part_fingerprint_mismatch",
    "Export again.": (
        "part_rows_mismatch part_unreadable column_checksum_mismatch schema_fingerprint_mismatch "
        "row_hash_mismatch"
    ),
    "Finish the copy, or export again.": "success_marker_missing success_marker_stale",
    "Restore Rivet's state. Or remove and retract the earlier runs.": "export_restarted",
    "Set keys, or keys: [] to keep every version of a row.": "keys_undeclared",
    "Correct the name under exports, or the folder's.": "export_unknown export_misnamed",
    "Give each export a folder of its own, directly below dir.": "export_misplaced",
    "Put the folder back, or set ignore for it under exports.": "export_missing",
    "Set another dest_table for it under exports.": "table_taken",
    "Set keyset to replace or add.": "keyset_undeclared keyset_mismatch",
    "Take a new baseline.": "changes_out_of_order change_unreadable",
    "Correct the run that it waits for.": "run_held",
    "Delete the file.": "untracked_part",
    # Precept, Moose and corpus
    "Ask the file's sender, and rerun the workflow.": "trailer_mismatch",
    "Copy the reject file with its manifest.": (
        "reject_file_missing reject_count_mismatch reject_file_malformed"
    ),
    "Read the reject file.": "rows_rejected",
    "Check the target for doubled rows.": "written_twice times_disagree",
    "Correct the manifest.": "dangling_edge duplicate_node unknown_type",
    "Protect the data, or acknowledge this with the reason.": "pii_exposed",
    "Correct the extraction, and write the manifest again.": (
        "document_without_identity duplicate_document invalid_provenance"
    ),
    "Evaluate the database again.": "substrate_changed",
}
REMEDIES = {code: remedy for remedy, codes in _CODES_BY_REMEDY.items() for code in codes.split()}


def remedy_for(code: str) -> str:
    return REMEDIES.get(code, f"Look up {code} in the manual, under Codes and remedies.")
