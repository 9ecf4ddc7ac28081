package shop;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.stereotype.Component;

@Component
class AuditTrail {
    private static final Logger LOG = LoggerFactory.getLogger(AuditTrail.class);

    void record(String customer, String statement) {
        LOG.info("Customer {} stated: {}", customer, statement);
    }
}
