import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import org.redisson.api.RBucket;
import org.redisson.client.RedisTimeoutException;

/** One caller, which locks, works and releases until the deadline. */
final class Task {
    private final Worker worker;
    private final Board board;
    private final Locks locks;
    private final int id;
    private final long deadline;
    private long turn;
    long cycles, timeouts;

    Task(Worker worker, Locks locks, int id, long deadline) {
        this.worker = worker;
        this.board = worker.board;
        this.locks = locks;
        this.id = id;
        this.turn = id;
        this.deadline = deadline;
    }

    Void runBlocking() throws InterruptedException {
        while (System.nanoTime() < deadline) {
            var call = nextCall();
            long asked = System.nanoTime();
            Runnable release = locks.acquire(call);
            if (!begin(call, asked, release != null)) continue;
            if (worker.getAndSet) stock(call).set(next(stock(call).get()));
            board.leave(call);
            release.run();
            countCycle();
        }
        return null;
    }

    CompletableFuture<Void> runAsync(CompletableFuture<Void> done) {
        var call = nextCall();
        long asked = System.nanoTime();
        locks.acquireAsync(call, id + 1).exceptionally(Task::timedOut).thenCompose(release -> {
            if (!begin(call, asked, release != null)) return nothing();
            var work = worker.getAndSet
                    ? stock(call).getAsync().thenCompose(count -> stock(call).setAsync(next(count)))
                    : nothing();
            return work.thenCompose(worked -> {
                board.leave(call);
                return release.get();
            }).thenRun(this::countCycle);
        }).whenComplete((ended, error) -> {
            if (error != null) done.completeExceptionally(error);
            else if (System.nanoTime() < deadline) runAsync(done);
            else done.complete(null);
        });
        return done;
    }

    private Board.Call nextCall() {
        var call = board.call(turn);
        turn += worker.allTasks;
        return call;
    }

    /** Records the end of the wait and, if the lock was won, enters the body and does its CPU work. */
    private boolean begin(Board.Call call, long asked, boolean won) {
        long now = System.nanoTime();
        board.recordWait(now - asked);
        if (!won) {
            timeouts++;
            return false;
        }
        board.enter(call);
        while (worker.spinNanos > 0 && System.nanoTime() - now < worker.spinNanos) {}
        return true;
    }

    private void countCycle() {
        if (System.nanoTime() < deadline) cycles++;
    }

    /** The async API throws if the wait runs out while it subscribes. */
    private static <T> T timedOut(Throwable error) {
        for (var cause = error; cause != null; cause = cause.getCause()) {
            if (cause instanceof RedisTimeoutException && cause.getMessage().contains("subscription")) return null;
        }
        throw new CompletionException(error);
    }

    private RBucket<String> stock(Board.Call call) {
        return locks.client().getBucket("stock:" + call.key());
    }

    private static String next(String count) {
        return Long.toString(count == null ? 1 : Long.parseLong(count) + 1);
    }

    private static CompletionStage<Void> nothing() {
        return CompletableFuture.completedFuture(null);
    }
}
