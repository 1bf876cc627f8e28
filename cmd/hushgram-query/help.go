package main

// datasetHelp is the reference for the data set file.
const datasetHelp = `The fields of a data set file, of which name, budget and tables are required:

  version: 1
  name: fleet                     # names the ledger, fleet.ledger
  ledger: fleet.ledger            # set it after a rename or a move; paths start at this file's folder
  budget: {epsilon: 10, delta: 1e-6}  # a delta of 0 allows only listed groups and Laplace noise
  synthetic: false                # true labels every answer as synthetic
  tables:
    battery:
      file: battery.csv           # or a pattern with *, whose files are matched by column name
      device: device_id           # without it, only views can read the table
      types: {minutes: number}    # or date, timestamp, boolean, text
      # table: Sheet1             # the sheet of a workbook, or the table in a DuckDB file
      # row_per_device: true      # each row is a device, and gets a new random row_id in every run
      # public: true              # the table holds no device's data
      # decimal: ","              # 1.234 is thousands; with "." it is 1,234
      # date_format: "%d/%m/%Y"   # for dates such as 01/02/2027
      # encoding: windows-1252    # for text that is not UTF-8 and has no byte-order mark
      # columns: [device_id, os]  # the columns to read, where files or JSON objects differ
      # header: false             # the first line is data, and columns names every column in order
  views:
    long_use:
      device: device_id
      sql: SELECT * FROM battery WHERE minutes > 60

A file ends in .csv, .tsv or .jsonl, which .gz may follow, or in .xlsx, .parquet or .duckdb.
A path may hold a cell, as id=alice/part.csv does, so errors give the number of a pattern's file.
To find file 3, list every match, hidden ones too, and pipe the list to: LC_ALL=C sort | sed -n 3p

A CSV file may have commas, semicolons, tabs or bars, and a first line such as sep=; may say which.
Its header is the first line, within 50, that names the device column or, without one, another column
that this file names. A header that could be a row is shown as "(column 2)" and so on, but queries can
use the real names. The columns of JSON lines are the keys of the first 1,000 objects. A view needs
them listed under columns unless those objects have the same keys and come from two or more devices.

Cells of text files and workbooks are trimmed and put in Unicode form NFC. Text in Parquet and DuckDB
files is taken as it is. No type is guessed from the rows, since one device could change the guess.

The Parquet files of a pattern may differ in their columns, which are missing where a file lacks them.
Their integers are read as BIGINT, so a view writes day + n::INTEGER. All times in Parquet are read
in microseconds. If files store a column in otherwise different types, set it under types, and each
file is converted by itself. Until then no view can read the table, and queries can use only its
other columns. Files with no rows are skipped.

A column, field or list that a file stores without a type (Arrow's null) takes the other files' type.
If none has one, it is text, and a view must cast it, as in x::TEXT, to compute with it or group by it.

  number           1234.5  1,234.5  1.234,5  1 234,5  1.2e3  $12.50, and (12.50) as negative
  date, timestamp  2027-01-31, 31 Jan 2027, Jan 31, 2027, or the date_format. A time may follow, and then
                   an offset or a zone such as Europe/London. Both types are in UTC.
  boolean          true, t, yes, y, 1, and their opposites`

// valuesHelp says how a release treats its columns and unusual values.
const valuesHelp = `A missing value is NULL, NaN, an empty cell or a cell that does not convert. Sums and means skip it.
As a key it is a group of its own, and it passes only the filters missing and is_not.
Rows with no device, rows of totals and repeated headers are left out. A boolean counts as 0 or 1.

A mean, variance, median, quantile or histogram may have a weight for each of a device's rows.
A weight that is missing or not positive counts as 0, and so does a negative part of shares.
A value on a histogram's edge counts above it. A quantile is rounded to at most 1/10,000 of its range.
A bound that is found is 0 or a power of two. JSON output gives it in found_bounds.

The mechanism auto takes the noise with the smaller variance. With many columns or groups for each
device, gaussian can release smaller groups than laplace. Compare them with --dry-run.`
