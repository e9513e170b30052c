# Copy into .gitlab-ci.yml. Set the CI variable LOADAUDIT_REPOSITORY to loadaudit's git address, with @REVISION.
loadaudit:
  image: python:3.12
  before_script:
    - pip install "git+$LOADAUDIT_REPOSITORY"
  script:
    - loadaudit check --fail-on never --output reports/run-check.json
    # To run a loader too, install its dependencies above, and add:
    # - loadaudit verify src/data.py:make_loader --fail-on never --output reports/run-verify.json
    - loadaudit report reports/run-*.json --fail-on never --format gitlab > reports/quality.json
    - loadaudit report reports/run-*.json --format html > reports/loadaudit.html || [ $? -eq 1 ]
    - loadaudit report reports/run-*.json --output reports/junit.xml
  artifacts:
    when: always
    paths: [reports/]
    reports:
      codequality: reports/quality.json
      junit: reports/junit.xml
