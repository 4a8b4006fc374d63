"""Tracks a requestor's state, as far as it can be known from outside.

`senders` routes each event to the `Sender` of its QP. `transmissions` updates that with the packets that the
device sends, which `neighbours` compares with each other, and `feedback` with the replies that it is sent.
`audits` works out what is due once the device has quiesced. The other modules hold parts of the state: the
use of EVs (`paths`), trouble on paths (`episodes`), the congestion window (`rounds`) and the timestamp
`clock`.
"""
