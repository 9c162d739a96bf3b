#!/usr/bin/env bash
# Throws a ball with each drag at each angle, and gathers the distances in results.csv.
set -euo pipefail

printf '%s\n' {0,0.01,0.05}' '{25,35,45,55} >parameters.txt

echo drag,angle,metres >results.csv
# Tasks end in no fixed order, hence the sort.
towline run --each-line parameters.txt --time-limit 1m -- python3 throw.py '%{ENTRY}' |
  LC_ALL=C sort >>results.csv
cat results.csv
