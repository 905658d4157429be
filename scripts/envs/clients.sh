# The outside clients that tests drive Godwit with. Playwright is the library only, without a browser.
conda=(python=3.12 pip)
pip=(nats-py==2.17.0 cloudevents==2.2.0 schemathesis==4.32.5 playwright==1.66.1 pyyaml==6.0.5)
